import io
import zipfile

import openpyxl
import pandas as pd
import pytest

import latentfit
from tests.support.site import on_both_databases
from tests.support.studies import INPUTS, PLAIN, QUICK, assert_same, read_fits, reversal_study

CLEAN = INPUTS / "clean.csv"


@on_both_databases
def test_fits_are_provisional_and_then_final_and_equal_the_librarys(site):
    me = site.visitor()
    job = me.submit(me.upload(), models=["one-state"], restarts=1)
    assert me.read(job)["status"] == "queued"
    assert "No worker is alive" in me.read(job)["waiting"]

    site.work(tasks=2)
    assert [fit["status"] for fit in me.read(f"{job}/fits")["items"]] == ["provisional"] * 2
    assert 0 < me.read(job)["progress"] < 1
    assert "not final" in me.read(f"{job}/comparison")["notes"][0]

    site.work()
    view = me.read(job)
    assert (view["status"], view["counts"]["done"], view["seconds_left"]) == ("succeeded", 2, 0)
    expected = latentfit.fit(CLEAN, "one-state", restarts=1, effort=QUICK["effort"])
    assert_same(read_fits(io.BytesIO(me.get(f"{job}/fits.csv").content)), expected.fits)
    assert_same(pd.DataFrame(me.read(f"{job}/tables/restarts")), expected.table("restarts"))

    fit = me.read(f"{job}/fits/0")
    assert fit["participant"] == "007"
    assert fit["restarts"][0]["evaluations"] > 0
    assert {"model", "pybads", "numba", "latentfit"} <= set(fit["versions"])
    assert len(view["data_sha256"]) == len(fit["identity"]) == 64


@on_both_databases
def test_fits_are_paged_and_filtered(site):
    me = site.visitor()
    job = me.submit(me.upload())

    def page(**query):
        found = me.read(f"{job}/fits", **query)
        return found["total"], [fit["number"] for fit in found["items"]]

    assert page(offset=1, limit=2) == (4, [1, 2])
    assert page(offset=9) == (4, [])
    assert page(model="n-state", offset=1) == (2, [3])
    assert page(participant="7", status="pending") == (2, [2, 3])
    assert me.get(f"{job}/fits", params={"participants": "7"}).status_code == 422
    assert me.get(f"{job}/fits.csv", params={"participant": "7"}).text.count("\n") == 3
    assert page(participant="' OR 1=1 --") == (0, [])


@pytest.mark.parametrize(
    ("kind", "run", "settings"),
    [
        ("recovery", latentfit.recover, {"simulations": 2}),
        ("calibration", latentfit.calibrate, {"simulations": 2}),
        ("cross-validation", latentfit.cross_validate, {"folds": 2}),
    ],
)
def test_each_kind_follows_a_fit_and_equals_the_library(site, kind, run, settings):
    me = site.visitor()
    fit = me.submit(me.upload(), **PLAIN)
    body = {"kind": kind, "fit_job_id": fit.removeprefix("/jobs/"), **settings}
    assert me.post("/jobs", json=body).status_code == 409
    site.work()
    planned = me.post("/jobs/dry-run", json=body).json()["fits"]
    job = f"/jobs/{me.post('/jobs', json=body).json()['id']}"
    assert me.get(f"{job}/{kind}").status_code == 409
    site.work()

    counts = me.read(job)["counts"]
    assert (counts["total"], counts["final"], counts["reused"]) == (planned, planned, 4)
    expected = run(CLEAN, **settings, **PLAIN, **QUICK)
    for path, exclude in ((job, {}), (fit, {"7": "late"})):
        tables = me.read(f"{path}/{kind}", exclude=[f"{k}={v}" for k, v in exclude.items()])
        for name, rows in tables["tables"].items():
            assert_same(pd.DataFrame(rows), expected.select(exclude=exclude).table(name))


def test_a_recovery_on_a_built_in_task_needs_no_dataset(site, undrawn):
    me = site.visitor()
    job = me.submit(None, kind="recovery", task="reversal", simulations=1, **PLAIN)
    site.work()
    matrix = me.read(f"{job}/recovery")["tables"]["model_recovery"]
    assert sum(cell["wins"] for cell in matrix) == 2
    assert me.get(f"{job}/results.zip").status_code == 200


def test_a_datasets_exclusions_and_covariates_reach_every_analysis(site):
    me, study = site.visitor(), reversal_study(6)
    dataset = f"/datasets/{(dataset_id := me.upload(study))}"
    job = me.submit(dataset_id, cues=["reversal"], **PLAIN)
    site.work()
    scores = b"participant,stai\np001,30\np002,41\np003,52\np004,47\np005,33\np006,60\nq,1\n"
    added = me.post(f"{dataset}/covariates", files={"file": ("stai.csv", scores)})
    assert "'q'" in " ".join(added.json()["warnings"])
    assert me.put(f"{dataset}/exclusions", json={"nobody": "x"}).status_code == 422
    assert me.put(f"{dataset}/exclusions", json={"p001": "asleep"}).status_code == 200

    assert me.read(f"{job}/comparison")["tables"]["comparison"][0]["n_participants"] == 5
    switches = me.read(f"{dataset}/measures")["tables"]["switches"]
    assert {row["participant"] for row in switches} == set(study["participant"]) - {"p001"}
    for path, result in ((job, "bic_difference"), (dataset, "steepness")):
        relation = me.read(f"{path}/relation", result=result, covariate="stai", cue="reversal")
        points = relation["tables"]["points"]
        assert [point["covariate_value"] for point in points] == [41, 52, 47, 33, 60]
    assert me.get(f"{job}/comparison", params={"exlude": "p002"}).status_code == 422


def test_ids_come_back_as_typed_and_stay_text_in_a_spreadsheet(site, undrawn):
    me = site.visitor()
    job = me.submit(me.upload("formula_ids.csv"), models=["one-state"])
    site.work()
    ids = ["=1+1", "<b>x</b>"]
    assert [fit["participant"] for fit in me.read(f"{job}/fits")["items"]] == ids
    assert me.read(f"{job}/comparison", exclude="=1+1=a test")["notes"][:1] == [
        "Excluded '=1+1': a test"
    ]
    sheet = openpyxl.load_workbook(io.BytesIO(me.get(f"{job}/results.xlsx").content))["fits"]
    assert [(cell.value, cell.data_type) for cell in sheet["A"][1:]] == [(i, "s") for i in ids]
    with zipfile.ZipFile(io.BytesIO(me.get(f"{job}/results.zip").content)) as archive:
        assert b"\n'=1+1," in archive.read("fits.csv")
        assert b"<b>x</b>" not in archive.read("report.html")


def test_bad_input_gets_a_problem_document_that_names_it(site):
    me = site.visitor()
    file = {"file": (INPUTS / "missing_code.csv").read_bytes()}
    answer = me.post("/datasets", files=file)
    assert (answer.status_code, answer.headers["content-type"]) == (422, "application/problem+json")
    assert [(e["line"], e["column"]) for e in answer.json()["errors"]] == [(17, "rating")]
    assert "scale" in me.post("/datasets", files=file, data={"scale": "1,5"}).json()["detail"]

    dataset_id = me.upload("missing_code.csv", missing="-99")
    for settings, field in [
        ({"restarts": "many"}, "restarts"),
        ({"models": [{"name": "n-state", "fixed": {"eta": -1}}]}, "models.n-state.fixed.eta"),
        ({"dataset_id": None}, "dataset_id"),
    ]:
        answer = me.post("/jobs", json={"dataset_id": dataset_id, **settings})
        assert (answer.status_code, answer.json()["errors"][0]["field"]) == (422, field)


@on_both_databases
def test_a_repeated_submission_is_harmless(site):
    me, key = site.visitor(), {"Idempotency-Key": "once"}
    uploads = [me.post("/datasets", files={"file": CLEAN.read_bytes()}, headers=key) for _ in "12"]
    body = {"dataset_id": uploads[0].json()["id"]}
    jobs = [me.post("/jobs", json=body, headers=key).json()["id"] for _ in "12"]
    assert len(me.read("/datasets")) == len(me.read("/jobs")) == len(set(jobs)) == 1
    assert me.post("/jobs", json={**body, "seed": 1}, headers=key).status_code == 409


@on_both_databases
def test_a_job_with_nothing_to_fit_ends_at_once(site):
    me = site.visitor()
    view = me.read(me.submit(me.upload("missed_ratings.csv"), participants=["7"]))
    assert (view["status"], view["counts"]["skipped"]) == ("succeeded", 2)


@on_both_databases
def test_models_simulation_and_operations(site):
    me = site.visitor()
    models = {model["name"]: model for model in me.read("/models")}
    assert models["n-state"]["parameters"][4]["bounds"] == [0.0001, 0.9999]
    simulated = me.post("/simulations", json={"task": "conditioning", "model": "updating"})
    assert pd.read_csv(io.BytesIO(simulated.content))["rating"].count() == 68
    me.submit(me.upload())
    assert 'latentfit_tasks{state="waiting"} 4.0' in me.get("http://127.0.0.1/metrics").text
    for path in ("health", "ready", "docs"):
        assert me.get(f"http://127.0.0.1/{path}").status_code == 200
