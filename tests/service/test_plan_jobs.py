import latentfit
from benchmarks._population import study as two_arms
from latentfit.kinds.plan.pilot import from_folder
from latentfit.kinds.registry import parse_spec
from tests.core.test_plan import ASKED, HELD, RW, SMALL
from tests.support.browsing import addresses, browser, words
from tests.support.site import Site
from tests.support.studies import assert_same

PLAN = {"models": [{"name": RW, "fixed": HELD}], "trials": [40], **SMALL}


def test_the_queue_gives_the_librarys_plan_and_reuses_its_pool(site):
    ann = site.user("ann")
    job = ann.submit(None, kind="plan", **PLAN, **ASKED)
    site.work()
    expected = latentfit.plan(**PLAN, **ASKED).table("power")
    assert_same(type(expected)(ann.read(f"{job}/plan")["tables"]["power"]), expected)
    other = ann.submit(None, kind="plan", **PLAN, difference={"sigma": 0.5}, participants=[30, 60])
    site.work()
    counts = ann.read(other)["counts"]
    assert (counts["total"], counts["reused"]) == (10 + 3, 10)
    assert "Power was estimated" in ann.get(f"{other}/files/preregistration.txt").text


def test_the_pages_lead_from_no_data_to_a_plan_and_on_to_another_effect(tmp_path):
    with Site(home=tmp_path) as site:
        ada = browser(site, "ada")
        assert "/new/plan" in addresses(ada.see("/"), "href")
        # 400 people, and 3 questions with 7 sizes and a search each.
        assert "424 fits" in words(ada.see("/new/plan"))
        typed = {"model": RW, "estimator": "likelihood", "effort": 0.01, "pool": 10}
        typed |= {"trials": "30", "sizes": "20, 40", "cohorts": "100"}
        refused = ada.post("/new/plan", data=typed | {"start": "yes", "correlation": "rate=0.3"})
        assert refused.status_code == 422 and "has rate_shock" in words(refused.text)
        job = ada.start("/new/plan", **typed, correlation="rate_shock=0.3 0.6")
        site.work()
        page = ada.see(job)
        assert "No design is recommended" in page and "correlation rate_shock=0.6" in words(page)
        (figure,) = (a for a in addresses(page, "img src") if a.startswith("/api"))
        assert b"<svg" in ada.get(figure).content
        assert f"{job}/follow-up/plan" in addresses(page, "href")
        other = ada.start(f"{job}/follow-up/plan", difference="rate_shock=1")
        site.work()
        assert ada.api(other)["counts"]["reused"] == 10
        assert {row["test"] for row in ada.api(f"{other}/tables/power")} == {"difference"}
        assert {row["test"] for row in ada.api(f"{job}/tables/power")} == {"correlation"}


def test_a_studys_page_leads_to_a_plan_that_no_guest_sees(tmp_path):
    test, table = "rate_shock ~ arm", two_arms("plan", 8, 20, {"rate_shock": 1.0})
    small = {"responses": ["anchored", "gaussian"], "effort": 0.01, "simulations": 4}
    with Site(home=tmp_path) as site:
        ada, bob = browser(site, "ada"), site.user("bob")
        ann = site.user("ann")
        study = ann.submit(
            ann.upload(table, shared=True),
            kind="study",
            tests=[test],
            models=[RW],
            shared=True,
            **small,
        )
        site.work()
        assert f"{study}/follow-up/plan" in addresses(ada.see(study), "href")
        assert "latentfit plan DIR --test" in words(ada.see(f"/api/v1{study}/report"))
        form = words(ada.see(f"{study}/follow-up/plan"))
        assert "Smallest effect of interest" in form and "Contingencies" not in form
        job = ada.start(f"{study}/follow-up/plan", effect="0.1", sizes="40, 80")
        site.work()
        page = words(ada.see(job))
        assert f"Study plan of {test}, effect 0.1, 40 to 80 people" in page
        assert "We will test" in page
        assert "gaussian" in ada.get(f"/api/v1{job}/files/study.toml").text
        assert "gaussian response" in str(ada.api(f"{job}/tables/plan_alternatives"))

        (tmp_path / "pilot.json").write_bytes(ann.get(f"{study}/files/pilot.json").content)
        stated = from_folder(parse_spec({"kind": "plan", "pool": 10}), tmp_path)
        from_file = ann.submit(None, shared=True, **stated.model_dump(mode="json"))
        private = {"kind": "population", "tests": [test], "models": [RW], "effort": 0.01}
        pilot = ann.submit(ann.upload(table.head(120)), **private).removeprefix("/jobs/")
        site.work()
        followed = ann.submit(None, kind="plan", fit_job_id=pilot, pool=10, shared=True)
        site.work()
        for path in (from_file, followed):
            assert ann.read(path)["status"] == "succeeded"
            assert bob.get(path).status_code == 404
