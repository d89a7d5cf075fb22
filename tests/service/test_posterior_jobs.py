import pandas as pd

import latentfit
from tests.support.site import on_both_databases
from tests.support.studies import INPUTS, assert_same

SETTINGS = {"models": ["constant", "rescorla-wagner"], "effort": 0.05}


@on_both_databases
def test_a_cancelled_job_resumes_to_the_librarys_numbers_and_is_reused(site):
    visitor = site.user("ada")
    dataset = visitor.upload()
    job = visitor.submit(dataset, kind="posterior", **SETTINGS)
    site.work(7)
    assert visitor.post(f"{job}/cancel").json()["status"] == "cancelled"
    assert visitor.get(f"{job}/posterior").status_code == 409
    visitor.post(f"{job}/retry")
    site.work()

    expected = latentfit.sample(INPUTS / "clean.csv", **SETTINGS)
    for name in ("posterior", "evidence", "bayes_factors", "posterior_trajectories"):
        assert_same(pd.DataFrame(visitor.read(f"{job}/tables/{name}")), expected.table(name))
    assert visitor.get(f"{job}/files/draws.nc").content == expected.other_files["draws.nc"]()

    again = visitor.submit(dataset, kind="posterior", exclude={"7": "asleep"}, **SETTINGS)
    assert site.work() == 2, "Only the planning and the conclusion run again."
    assert {row["participant"] for row in visitor.read(f"{again}/tables/evidence")} == {"007"}


def test_a_failed_posterior_is_named_and_can_be_retried(site, plugins):
    visitor = site.user("ada")
    job = visitor.submit(
        visitor.upload(), kind="posterior", models=["constant", "plain"], participants=["7"]
    )
    (plugins / "raise").touch()
    try:
        site.work()
    finally:
        (plugins / "raise").unlink()
    said = visitor.read(f"{job}/summary")
    assert "none can be compared" in said["headline"][0]
    assert any("The sampling failed" in line for line in said["caveats"])
    visitor.post(f"{job}/retry")
    site.work()
    assert {row["status"] for row in visitor.read(f"{job}/tables/evidence")} == {"final"}
