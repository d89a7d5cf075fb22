"""Shared jobs on a private dataset: marks, planted in all that is private, stay there."""

import base64
import io
import re
import zipfile
from types import SimpleNamespace

import pytest

from latentfit.jobs.export import to_csv
from latentfit.jobs.kind import Capabilities
from latentfit.kinds.cross_validation import CrossValidation
from latentfit.kinds.registry import get_kind
from latentfit_api.service.guests import WITHHELD
from tests.support.browsing import addresses, browser
from tests.support.kinds import EVERY_KIND, USUAL, short_study, with_score
from tests.support.site import Site

FITTED = ["p001", "p002", "p003", "p004", "p008"]
OUTSIDERS = {"p005": "SECRET_five", "p006": "SECRET_six", "p007": "SECRET_seven"}
SCORE = "SECRET_stai"
SCORES = dict(zip([*FITTED, *OUTSIDERS.values()], range(73_104_101, 73_104_200, 7), strict=False))
OPEN_KINDS = [kind for kind in EVERY_KIND if get_kind(kind).capabilities.for_guests is not None]
# They fit nobody, and draw on everybody.
SIMULATED = ["plan of a fit", "plan of a population", "recovery on schedules"]
BY_BLOCK = "fit with a rate for each block"
ODD_QUERIES = [
    {"exclude": "nobody=why"},
    {"cue": "none"},
    {"participant": "nobody"},
    {"result": "unknown", "covariate": "unknown"},
    {"result": "stable_rating", "covariate": "steepness"},
]


def scores_file(scores):
    rows = "".join(f"{name},{score}\n" for name, score in scores.items())
    return {"file": ("SECRET_scores.csv", f"participant,{SCORE}\n{rows}SECRET_stranger,3\n")}


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    study = short_study(8).replace(OUTSIDERS).assign(SECRET_arm="SECRET_drug")
    late = study.groupby("participant").cumcount() >= 20
    study["SECRET_mood"] = late.map({True: "SECRET_calm", False: "SECRET_tense"})
    study["block"] = late.map({True: "late", False: "early"})
    with Site(home=tmp_path_factory.mktemp("guests")) as site:
        ann, bob = site.user("ann"), site.user("bob")
        dataset = ann.post("/datasets", files={"file": ("SECRET_study.csv", to_csv(study))}).json()
        dataset_id, path = dataset["id"], f"/datasets/{dataset['id']}"
        assert ann.post(f"{path}/covariates", files=scores_file(SCORES)).is_success
        reasons = {"SECRET_seven": "SECRET_a", "p004": "SECRET_b"}
        assert ann.put(f"{path}/exclusions", json=reasons).is_success

        some = {"participants": FITTED, "shared": True}
        jobs = {k: ann.submit(dataset_id, **with_score(k, SCORE), **some) for k in OPEN_KINDS}
        by_block = [{"name": "rescorla-wagner", "by": {"rate_shock": "block"}}]
        jobs[BY_BLOCK] = ann.submit(dataset_id, models=by_block, **some)
        one = {"models": ["rescorla-wagner"], "response": "gaussian"}
        fit = ann.submit(dataset_id, **USUAL | one)
        population = ann.submit(dataset_id, **with_score("population", SCORE) | one)
        ranges = with_score("recovery", SCORE) | {"generators": "ranges", "shared": True}
        jobs["recovery on schedules"] = ann.submit(dataset_id, **ranges)
        site.work()
        plan = with_score("plan", SCORE) | one | {"shared": True}
        for name, source in (("a fit", fit), ("a population", population)):
            jobs[f"plan of {name}"] = ann.submit(None, fit_job_id=id_of(source), **plan)
        related = {"name": "SECRET_hypothesis", "result": "bic_difference", "covariate": SCORE}
        ann.submit(None, kind="relation", fit_job_id=id_of(jobs["fit"]), shared=True, **related)
        site.work()
        assert {job["status"] for job in ann.read("/jobs")} == {"succeeded"}
        for kind in (
            EVERY_KIND.keys() - OPEN_KINDS
        ):  # A guest cannot find these, so they need not run.
            jobs[kind] = ann.submit(dataset_id, **with_score(kind, SCORE), **some)

        private = [row for row in ann.read(f"{fit}/tables/fits") if "SECRET" in row["participant"]]
        numbers = [row[name] for row in private for name in ("rate_shock", "sigma", "nll")]
        numbers += [row["true"] for row in ann.read(f"{jobs[SIMULATED[1]]}/tables/plan_parameters")]
        digits = [str(number)[:11] for number in numbers if len(str(number)) > 14]
        marks = ["SECRET", dataset["sha256"], *map(str, SCORES.values()), *digits]
        marked = re.compile("|".join(map(re.escape, marks)).encode())
        yield SimpleNamespace(site=site, ann=ann, bob=bob, dataset=path, jobs=jobs, marked=marked)


def id_of(job):
    return job.removeprefix("/jobs/")


def opened(content):
    if not zipfile.is_zipfile(io.BytesIO(content)):
        figures = re.findall(rb"data:image/svg\+xml;base64,([\w+/=]+)", content)
        return b"".join([content, *map(base64.b64decode, figures)])
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        return b"".join(opened(archive.read(name)) for name in archive.namelist())


def marks_in(lab, answer):
    assert answer.status_code < 500, answer.url
    return set(lab.marked.findall(opened(answer.content)))


@pytest.mark.parametrize("name", [*EVERY_KIND, *SIMULATED])
def test_no_answer_to_a_guest_has_a_mark(lab, name):
    job, bob = lab.jobs[name], lab.bob
    is_open = name in (*OPEN_KINDS, *SIMULATED)
    assert bob.get(job).status_code == (200 if is_open else 404)
    templates = [
        path.removeprefix("/api/v1/jobs/{job_id}")
        for path, methods in lab.site.app.openapi()["paths"].items()
        if "get" in methods and "{job_id}" in path and not path.endswith("/report")  # It is zipped.
    ]
    paths = [template.format(number=0, name="unknown", format="svg") for template in templates]
    zipped = bob.read(f"{job}/tables") if is_open else []
    paths += [f"/tables/{table}" for table in lab.ann.read(f"{job}/tables") if table not in zipped]
    paths += [f"/fits/{number}" for number in range(1, 20, 3)]
    asked = [(path, {}) for path in paths]
    asked += [(path, odd) for path in ("/summary", "/figures", "/relation") for odd in ODD_QUERIES]
    for path, query in asked:
        assert not marks_in(lab, bob.get(job + path, params=query)), (path, query)
    for kind in ("relation", "plan"):
        body = with_score(kind, "unknown") | {"fit_job_id": id_of(job)}
        answer = bob.post("/jobs/dry-run", json=body)
        assert answer.status_code == 404 and not marks_in(lab, answer)


def test_the_owner_does_get_the_marks(lab, undrawn):
    assert {b"SECRET"} < marks_in(lab, lab.ann.get(f"{lab.jobs['plan of a fit']}/report"))
    assert b"SECRET_hypothesis" in lab.ann.get(f"{lab.jobs['fit']}/summary").content


def test_no_page_shows_a_guest_a_mark(lab):
    guest, seen, due = browser(lab.site, "cat"), set(), {"/"}
    while due:
        seen.add(address := due.pop())
        page = guest.get(address)
        assert not marks_in(lab, page), address
        links = (link.partition("#")[0] for link in addresses(page.text, "href"))
        due |= {a for a in links if a.startswith("/jobs") and not re.search("p00[1238]", a)} - seen
    shown = [lab.jobs[name] for name in (*OPEN_KINDS, *SIMULATED)]
    assert {*shown, f"{lab.jobs['fit']}/participant?id=p004"} <= seen


@pytest.mark.parametrize("name", [*OPEN_KINDS, *SIMULATED, BY_BLOCK])
def test_a_guest_gets_the_owners_findings(lab, name):
    """If not, the kind's `for_guests` lacks a table that its section reads."""
    job = lab.jobs[name]
    theirs, own = (each.read(f"{job}/summary", follow_up="") for each in (lab.bob, lab.ann))
    assert (theirs["headline"], theirs["tables"]) == (own["headline"], own["tables"])
    assert lab.bob.read(job)["outdated"] == []
    for table in ("fits", "trajectories"):
        assert lab.bob.read(f"{job}/tables/{table}") == lab.ann.read(f"{job}/tables/{table}")


def test_a_guest_is_told_who_of_the_fitted_is_excluded_but_not_why(lab):
    assert lab.bob.read(lab.jobs["recovery"])["spec"]["exclude"] == {"p004": WITHHELD}


def test_what_a_kind_does_not_allow_is_hidden(lab, monkeypatch):
    job, bob = lab.jobs["cross-validation"], lab.bob
    assert "plan_parameters" not in bob.read(f"{lab.jobs['plan of a fit']}/tables")
    monkeypatch.setattr(CrossValidation, "capabilities", Capabilities(per_series=True))
    assert bob.get(f"{job}/fits").status_code == 404
    lab.ann.patch(lab.dataset, json={"shared": True})
    assert bob.get(job).status_code == 200
    lab.ann.patch(lab.dataset, json={"shared": False})


def test_a_guest_is_told_that_a_job_is_outdated_but_not_by_what(lab):
    job = lab.jobs["plan of a population"]
    lab.ann.post(f"{lab.dataset}/covariates", files=scores_file(SCORES | {"p001": 1}))
    assert SCORE in lab.ann.read(job)["outdated"][0] and lab.bob.read(job)["outdated"]
    for path in (job, "/jobs", f"{job}/results.zip", f"{job}/files/preregistration.txt"):
        assert not marks_in(lab, lab.bob.get(path)), path
    assert not marks_in(lab, lab.bob.post(f"{job}/again"))
    lab.ann.post(f"{lab.dataset}/covariates", files=scores_file(SCORES))
