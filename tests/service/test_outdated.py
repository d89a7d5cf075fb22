"""For every kind: a result says everywhere that its inputs have changed, and only then."""

import io
import re
import zipfile
from contextlib import contextmanager
from types import SimpleNamespace

import openpyxl
import pandas as pd
import pytest
from sqlmodel import update

import latentfit
from latentfit.kinds.registry import get_kind, stored_spec
from latentfit_api.service import freshness
from latentfit_infra.tables import Job
from tests.support.browsing import addresses, token, words
from tests.support.kinds import EVERY_KIND, USUAL, short_study, with_score
from tests.support.site import Site

STAI = dict(zip([f"p00{k}" for k in range(1, 8)], [31, 52, 44, 38, 60, 27, 49], strict=True))
MENDED = STAI | {"p001": 58}
BEFORE = {"p007": "fell asleep"}
ONE_MODEL = {"models": ["rescorla-wagner"], "response": "gaussian"}
STALE = "out of date"


class Lab(SimpleNamespace):
    def score(self, stai=STAI, age=30):
        rows = "".join(f"{n},{score},{age},{'ab'[score > 45]}\n" for n, score in stai.items())
        file = {"file": ("scores.csv", f"participant,stai,age,arm\n{rows}")}
        assert self.ann.post(f"/datasets/{self.dataset_id}/covariates", files=file).is_success

    def exclude(self, reasons):
        assert self.ann.put(f"/datasets/{self.dataset_id}/exclusions", json=reasons).is_success

    @contextmanager
    def changed(self, stai=STAI, age=30, excluded=BEFORE):
        self.score(stai, age), self.exclude(excluded)
        try:
            yield
        finally:
            self.score(), self.exclude(BEFORE)

    def page(self, job):
        return self.ann.get(f"http://127.0.0.1{job}").text

    def follow(self, job, **settings):
        return self.ann.submit(None, fit_job_id=job.removeprefix("/jobs/"), **settings)

    def zipped(self, job):
        with zipfile.ZipFile(io.BytesIO(self.ann.get(f"{job}/results.zip").content)) as archive:
            return {name: archive.read(name) for name in archive.namelist()}


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    with Site(home=tmp_path_factory.mktemp("outdated")) as site:
        ann = site.visitor(secret := token(site, "ann"))
        ann.post("http://127.0.0.1/sign-in", data={"token": secret})
        lab = Lab(site=site, ann=ann, dataset_id=ann.upload(short_study(len(STAI))))
        lab.score(), lab.exclude(BEFORE)
        lab.jobs = {k: ann.submit(lab.dataset_id, **with_score(k, "stai")) for k in EVERY_KIND}
        site.work()
        yield lab


@pytest.mark.parametrize("kind", EVERY_KIND)
def test_a_fresh_result_is_unmarked_and_states_its_true_n_and_nothing_is_empty(lab, kind):
    job = lab.jobs[kind]
    with lab.changed(age=31, stai=STAI):
        assert (lab.ann.read(job)["status"], lab.ann.read(job)["outdated"]) == ("succeeded", [])
        assert STALE not in lab.page(job).lower()
        files, workbook = lab.zipped(job), lab.ann.get(f"{job}/results.xlsx").content
    report = words(files["report.html"].decode())
    assert STALE not in report.lower() and "fell asleep" in report
    assert re.search(r"analyses excluded 1 participant\.|after excluding 1\b", report)
    header = words(files["report.html"].decode().split("<header>")[1].split("</header>")[0])
    assert "7 participants" not in header
    if "Simulated people" not in header:
        assert "6 participants" in header
        assert re.search("(results rest on|ratings from) 6 participants", report)
    tables = [pd.read_csv(io.BytesIO(files[name])) for name in files if name.endswith(".csv")]
    assert all(len(table) and "outdated" not in table for table in tables)
    assert all(sheet.max_row > 1 for sheet in openpyxl.load_workbook(io.BytesIO(workbook)))


CHANGES = {
    "a score": ({"stai": MENDED}, "uses_covariates", "stai"),
    "an exclusion": ({"excluded": BEFORE | {"p002": "moved"}}, "fixes_exclusions", "p002"),
    "an inclusion": ({"excluded": {}}, "fixes_exclusions", "p007"),
}


@pytest.fixture(scope="module")
def summaries(lab):
    return {kind: lab.ann.read(f"{job}/summary") for kind, job in lab.jobs.items()}


@pytest.mark.usefixtures("undrawn")
@pytest.mark.parametrize("change", CHANGES)
def test_a_changed_input_marks_the_page_the_report_and_the_downloads(lab, summaries, change):
    how, declaration, named = CHANGES[change]
    with lab.changed(**how):
        for kind, job in lab.jobs.items():
            if getattr(get_kind(kind).capabilities, declaration):
                assert_marked(lab, kind, summaries[kind], named)
            else:  # Its results follow, or never used it.
                is_same = lab.ann.read(f"{job}/summary") == summaries[kind]
                assert (lab.ann.read(job)["outdated"], is_same) == ([], change == "a score"), kind
    for kind, job in lab.jobs.items():
        assert lab.ann.read(job)["outdated"] == [], kind
        assert lab.ann.read(f"{job}/summary") == summaries[kind], kind


def assert_marked(lab, kind, before, named):
    job = lab.jobs[kind]
    outdated, now = lab.ann.read(job)["outdated"], lab.ann.read(f"{job}/summary")
    page, files = lab.page(job), lab.zipped(job)
    workbook = openpyxl.load_workbook(io.BytesIO(lab.ann.get(f"{job}/results.xlsx").content))
    figures = {figure["name"] for figure in lab.ann.read(f"{job}/figures")}
    # The comparison of its own fits needs no new work, and stays.
    assert figures <= {figure["name"] for figure in lab.ann.read(f"{lab.jobs['fit']}/figures")}
    assert len(outdated) == 1 and named in outdated[0]
    assert f"{job}/again" in addresses(page, "action")
    for text in (words(page), words(files.pop("report.html").decode()), " ".join(now["headline"])):
        assert STALE in text and outdated[0] in text and before["headline"][0] not in text
    assert all(name.endswith(".csv") for name in files)
    assert {shown["file"] for shown in now["tables"]} <= {"comparison.csv"}
    for name in {shown["file"] for shown in before["tables"]} - {"comparison.csv"}:
        table = pd.read_csv(io.BytesIO(files[name]))
        assert set(table["outdated"]) == set(outdated)
        assert "p002" not in str(table.get("excluded_participants")) and "excluded" not in table
    assert "outdated" in [cell.value for cell in workbook.worksheets[0][1]]


def test_one_click_on_the_fits_page_runs_a_follow_up_again(lab):
    fit = lab.jobs["fit"]
    asked = {"kind": "relation", "result": "rescorla-wagner.rate_shock", "covariate": "stai"}
    old = lab.follow(fit, **asked, exclude={"p003": "its own"})
    lab.site.work()
    assert lab.ann.read(old)["outdated"] == [] and STALE not in lab.page(fit)
    assert lab.ann.post(f"{old}/again").status_code == 409
    r = lab.ann.read(f"{fit}/tables/relation_correlations")[0]["r"]
    with lab.changed(stai={name: 100 - score for name, score in STAI.items()}):
        page = lab.page(fit)
        assert "Pearson" not in page and f"{old}/again" in addresses(page, "action")
        clicks = {lab.ann.post(f"http://127.0.0.1{old}/again").url.path for _ in range(2)}
        lab.site.work()
        (new,) = clicks
        assert f"{old}/again" not in lab.page(fit)
        (row, _) = lab.ann.read(f"{fit}/tables/relation_correlations")
        assert (row["r"], row["n"], "outdated" in row) == (pytest.approx(-r), 5, False)
    with lab.changed(excluded={}):
        newest = lab.ann.post(f"{old}/again").json()
        assert newest["spec"]["exclude"] == {"p003": "its own"}
    for job in (old, new, f"/jobs/{newest['id']}"):
        lab.ann.delete(job)


def test_a_plan_is_outdated_with_its_population_which_is_run_again_first(lab):
    population = lab.ann.submit(lab.dataset_id, **with_score("population", "arm") | ONE_MODEL)
    lab.site.work()
    plan = lab.follow(population, **(asked := with_score("plan", "") | ONE_MODEL))
    lab.site.work()
    with lab.changed(stai=MENDED):
        assert lab.ann.read(plan)["outdated"] == lab.ann.read(population)["outdated"] != []
        refused = lab.ann.post("/jobs", json=asked | {"fit_job_id": population.split("/")[2]})
        assert refused.status_code == 422 and STALE in refused.text
        first = lab.ann.post(f"{plan}/again").json()
        lab.site.work()
        second = lab.ann.post(f"{plan}/again").json()
        assert (first["kind"], second["fit_job_id"], second["outdated"]) == (
            "population",
            first["id"],
            [],
        )
        lab.ann.delete(f"/jobs/{second['id']}")


def test_a_job_that_ran_on_other_scores_for_a_while_stays_outdated(lab):
    job = lab.ann.submit(lab.dataset_id, **with_score("relation", "stai") | {"seed": 99})
    with lab.changed(stai=MENDED):
        lab.site.work()
    assert lab.ann.read(job)["outdated"]


def test_a_job_that_kept_no_digests_is_judged_by_the_values_that_it_stored(lab, monkeypatch):
    """As release 0.2.0 left them."""
    ids = [lab.jobs[kind] for kind in ("population", "membership", "relation")]
    labelled = with_score("population", "arm") | ONE_MODEL
    ids.append(lab.ann.submit(lab.dataset_id, **labelled))
    logged = with_score("relation", "stai") | {"covariate_transform": "log"}
    ids.append(lab.ann.submit(lab.dataset_id, **logged))
    lab.site.work()
    ids.append(lab.follow(ids[3], **with_score("plan", "") | ONE_MODEL))
    lab.site.work()
    with lab.site.database.write() as session:
        session.exec(update(Job).values(score_digests=None, dataset_revision=None))
    monkeypatch.setattr(freshness, "_known_changes", {})
    with lab.changed(age=31):
        assert [lab.ann.read(job)["outdated"] for job in ids] == [[]] * len(ids)
    with lab.changed(stai=MENDED):
        assert [len(lab.ann.read(job)["outdated"]) for job in ids] == [1] * len(ids)
    dataset = f"/datasets/{lab.dataset_id}"
    for scores in lab.ann.read(dataset)["reading"]["scores"]:
        assert lab.ann.delete(f"{dataset}/covariates/{scores['id']}").is_success
    assert all("removed" in lab.ann.read(job)["outdated"][0] for job in ids)
    lab.score()


def test_the_library_marks_a_result_after_an_exclusion_and_leaves_no_stale_table(tmp_path, undrawn):
    asked = USUAL | {"result": "bic_difference", "covariate": "true_rate_shock"}
    result = latentfit.run("relation", short_study(5), **asked).select(exclude={"p001": "late"})
    (tmp_path / "restarts.csv").write_text("from an earlier run")
    result.save(tmp_path)
    assert "p001" in pd.read_csv(tmp_path / "relation_correlations.csv")["outdated"][0]
    assert not (tmp_path / "restarts.csv").exists() and result.table("restarts").empty


def test_a_released_relation_is_outdated_by_its_grouping(site):
    def score(rooms):
        rows = (
            f"{name},{stai},{stai % 7},{rooms[k]}\n" for k, (name, stai) in enumerate(STAI.items())
        )
        file = {"file": ("scores.csv", "participant,stai,worry,room\n" + "".join(rows))}
        assert ann.post(f"/datasets/{dataset_id}/covariates", files=file).is_success

    ann = site.visitor()
    dataset_id = ann.upload(short_study(len(STAI)))
    score("aabbccc")
    asked = {"result": "worry", "covariate": "stai", "grouping": "room", "permutations": 9}
    job = ann.submit(dataset_id, kind="relation", **asked)
    site.work()
    with site.database.write() as session:
        session.exec(update(Job).values(score_digests=None, dataset_revision=None))
    assert (ann.read(job)["status"], ann.read(job)["outdated"]) == ("succeeded", [])
    score("abcabca")
    assert ann.read(job)["outdated"] == ["The score room has changed since the job ran."]


def test_a_finished_membership_is_not_asked_whether_its_score_is_a_label(site):
    """Neither one that a release stored, nor one whose exclusions have left few values."""
    table, ann = short_study(8), site.visitor()
    dataset_id = ann.upload(table.assign(dose=table["participant"].str[-1].astype(int) % 4))
    asked = USUAL | {"kind": "membership", "formula": "dose", "evidence": "bic"}
    job = ann.submit(dataset_id, **asked, whole_numbers="scores")
    site.work()
    told = ann.read(f"{job}/summary")
    with site.database.write() as session:
        stored = session.get_one(Job, job.removeprefix("/jobs/"))
        stored.spec = stored.spec | {"whole_numbers": "ask"}
    assert ann.read(f"{job}/summary") == told and told["tables"]
    assert stored_spec(asked).whole_numbers == "scores"
