import io
import re
import tomllib
from dataclasses import replace

import docx
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import latentfit
from benchmarks._population import study
from benchmarks._whole_studies import SMALL
from latentfit.jobs.export import forget_steps, forget_tables
from latentfit.jobs.study_file import StudyFile
from latentfit.kinds.population.kind import Population
from latentfit.kinds.population.steps import ChainStep, StartStep
from latentfit.kinds.registry import job_for, parse_spec
from latentfit.kinds.study import people, robustness
from latentfit.kinds.study.layouts import estimate
from latentfit.kinds.study.prose import Prose
from latentfit.kinds.study.protocol import Protocol
from latentfit.kinds.study.section import _folder
from latentfit_infra.errors import OutageError

TEST = "rate_shock ~ arm"
NUMBER = re.compile(r"\d+(?:,\d{3})*(?:\.\d+)?%?")


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    trials = study("known", 12, 60, {"rate_shock": 1.2})
    trials = trials.replace({"participant": {"p0000": "../<b>up</b>"}})
    trials.to_csv(path := tmp_path_factory.mktemp("study") / "trials.csv", index=False)
    return path


@pytest.fixture(scope="module")
def found(file):
    return latentfit.study(file, TEST, exclude={"p0011": "fell asleep"}, **SMALL)


@pytest.fixture(scope="module")
def folder(found, file):
    found.save(out := file.with_name("out"))
    return out


def test_it_finds_the_true_response_model_and_effect(found):
    (row,) = found.table("hypotheses").to_dict("records")
    assert (row["response"], row["model"]) == ("anchored", "rescorla-wagner")
    assert (row["contrast"], row["verdict"]) == ("arm[T.drug]", "holds")
    assert row["lower"] < 0.691 - 0.242 < row["upper"]  # Phi(0.5) - Phi(-0.7).
    alternatives = " ".join(found.table("robustness")["alternative"])
    for each in ("gaussian response", "one-state model", "half", "twice", "without participant"):
        assert each in alternatives


def test_the_folder_has_each_step_and_no_empty_file(folder):
    names = {path.name for path in folder.iterdir()}
    assert {"hypotheses.csv", "robustness.csv", "report.html", "results.docx", "draws.nc"} <= names
    assert sum(name[0] in "1234567" for name in names) == 7
    assert len(list(folder.glob("figures/*"))) == 15
    assert all(len(pd.read_csv(path)) for path in folder.rglob("*.csv"))
    assert {path.name for path in folder.parent.iterdir()} == {"trials.csv", "out"}


def test_a_study_clears_an_earlier_ones_steps_and_nothing_else(tmp_path):
    out, earlier = tmp_path / "out", ["6-robustness/without-a/x.csv", "robustness.csv", "a/b.csv"]
    forget_steps(out, [*earlier, "../outside.csv", "study.toml"])
    for path in (out / name for name in (*earlier, "6-robustness/mine.csv", "../outside.csv")):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
    forget_steps(out, ["record/steps.csv"])  # Of a study that has not ended.
    forget_tables(out, ["1-people/robustness"])
    assert (out / "robustness.csv").exists()
    forget_steps(out, ["a/b.csv", "study.toml"])
    left = {path.name for path in tmp_path.rglob("*") if path.suffix == ".csv"}
    assert left == {"b.csv", "mine.csv", "outside.csv"}
    assert not (out / "6-robustness/without-a").exists()


@pytest.mark.parametrize("failing", [(StartStep, "run"), (Population, "next_round")])
def test_an_alternative_that_fails_is_named_and_the_study_ends(found, monkeypatch, failing):
    """In one of its steps, or between them."""
    usual = getattr(*failing)

    def fail(owner, given):
        response = owner.spec.response if owner.name == "population" else owner.targets[0].response
        if getattr(response, "name", response) == "correlated":
            raise np.linalg.LinAlgError("No chain can start.")
        return usual(owner, given)

    monkeypatch.setattr(*failing, fail)
    again = latentfit.study(found, responses=["anchored", "correlated"], response="anchored")
    assert again.table("hypotheses")["verdict"].tolist() == ["holds"]
    (row,) = again.table("6-robustness/not_run").to_dict("records")
    assert row["alternative"] == "correlated response" and "No chain can start" in row["reason"]
    assert "lack the analysis" in " ".join(again.reported_parts[0].section.caveats())


def test_a_store_that_is_away_is_no_failure_of_an_alternative(found):
    def away():
        raise OutageError("The database is busy.")

    def is_of_chains(record):
        is_alternative = record.tag["job"].endswith("/gaussian response")
        return is_alternative and record.tag.get("own", {}).get("stage") == ChainStep.name

    rounds = found.load_rounds()
    end = 1 + next(k for k, records in enumerate(rounds) if any(map(is_of_chains, records)))
    so_far = [[replace(r, load_output=away) if is_of_chains(r) else r for r in x] for x in rounds]
    with pytest.raises(OutageError):
        list(job_for(found.spec, found.trials).next_round(so_far[:end]))


def test_the_results_are_short_and_every_number_is_in_a_table(folder):
    document = docx.Document(io.BytesIO((folder / "results.docx").read_bytes()))
    texts = [paragraph.text for paragraph in document.paragraphs]
    results = texts[texts.index("Results") + 1 : texts.index("Methods")]
    text = " ".join(results[: results.index("")])
    assert 100 < len(text.split()) <= 500
    assert text.count("rate_shock") == 1 and "learning rate after a shock (rate_shock)" in text
    assert "from 11 participants, after excluding 1" in text
    cells = " ".join(cell.text for table in document.tables for cell in table._cells)
    said = re.sub(r"(Figure|Table) S?\d+|scale of 0 to 1", "", text)
    assert set(NUMBER.findall(said)) <= set(NUMBER.findall(cells))
    assert len(document.inline_shapes) == 5


def test_the_report_links_what_it_cites_and_keeps_ids_as_text(folder):
    page = (folder / "report.html").read_text()
    assert set(re.findall('href="#([^"]+)"', page)) <= set(re.findall('id="([^"]+)"', page))
    assert "<b>up" not in page and "fell asleep" in page
    assert page.count("Not done") == 0


def test_the_study_file_states_the_same_study(found, folder, file):
    stated = StudyFile.read(folder / "study.toml")
    assert stated.data.file.resolve() == file.resolve()
    again = job_for(parse_spec({**stated.settings, "kind": "study"}), found.trials)
    assert again.spec == found.spec
    assert "file" not in tomllib.loads(found.other_files["study.toml"]().decode())["data"]
    source = found.table("record/settings").set_index("setting")["source"]
    assert (source["effort"], source["effect_prior"]) == ("user", "default")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"tests": "rate_shock ~ army"}, "army"),
        ({"tests": "rate_shok ~ arm"}, "Did you mean 'rate_shock'"),
        ({"tests": "rate_shock ~ __import__('os')"}, "tests"),
        ({"tests": ["rate_shock ~ arm", "tau_shock ~ arm"]}, "no one model"),
        ({"tests": TEST, "reference": {"arm": "placebo"}}, "placebo"),
        ({"models": ["constant"]}, "a model that learns"),
        ({"responses": ["beta"]}, "serves only some models"),
        ({"responses": ["anchored+faster"]}, "faster"),
    ],
)
def test_bad_input_is_refused_before_any_fit(file, performed, settings, message):
    with pytest.raises(latentfit.InputError, match=message):
        latentfit.study(file, **settings)
    assert not performed


@pytest.mark.parametrize(
    ("text", "message"),
    [("tests = [", "cannot be read"), ("seed = 1", "names no file"), ("[data]\nrun = 1", "run")],
)
def test_a_faulty_study_file_is_refused(tmp_path, text, message):
    (tmp_path / "study.toml").write_text(text)
    with pytest.raises(latentfit.InputError, match=message):
        latentfit.study(tmp_path / "study.toml")


@pytest.mark.parametrize(
    ("lowers", "converged", "verdict"),
    [
        ([0.1, 0.2], True, "holds"),
        ([-2, -3], True, "holds"),
        ([0.1, -0.5], True, "fragile"),
        ([-0.5, 0.1], True, "fragile"),
        ([0.1, -2], True, "fragile"),
        ([-0.5, -0.1], True, "not shown"),
        ([0.1, 0.2], False, "unsettled"),
    ],
)
def test_verdicts(lowers, converged, verdict):
    rows = pd.DataFrame({"hypothesis": "h", "contrast": "c", "lower": lowers})
    rows = rows.assign(upper=rows["lower"] + 1, converged=converged)
    assert robustness.judged(rows[:1], rows)["verdict"].tolist() == [verdict]


def test_a_name_with_two_meanings_is_that_of_the_first_candidate(file):
    models = ["n-state", "remembering"]
    spec = parse_spec({"kind": "study", "tests": ["eta ~ arm"], "models": models})
    job = job_for(spec, latentfit.read_trials(file))
    able = Protocol(job.spec, job.trials, []).able(job.spec.models, job.spec.scorings[0])
    assert [entry.name for entry in able] == ["n-state"]


def test_a_leader_with_too_many_series_gives_way_to_the_next_model(file, monkeypatch):
    monkeypatch.setattr("latentfit.kinds.population.cohort.MOST_SAMPLED_SERIES", 5)
    spec = parse_spec({"kind": "study", "models": ["updating", "rescorla-wagner"]})
    job = job_for(spec, latentfit.read_trials(file))
    protocol = Protocol(job.spec, job.trials, [])
    protocol.ranked_models, protocol.scoring = job.spec.models, job.spec.scorings[0]
    assert protocol.main.entry.name == "rescorla-wagner"


def test_a_constant_that_leads_with_a_minority_does_not_deny_learning():
    spec = parse_spec({"kind": "study", "models": ["constant", "one-state", "n-state"]})
    models = pd.DataFrame({
        "model": ["constant", "one-state", "n-state"], "best_for": [4, 3, 3],
        "protected_exceedance": [0.4, 0.3, 0.3], "n_participants": 10,
    })  # fmt: skip
    assert Prose(spec, {"models": models}).leading_model().startswith("No model was clearly")


def test_people_are_marked_for_what_they_did():
    outcomes = np.arange(60) // 10 % 2.0
    learning = pd.Series(outcomes).ewm(alpha=0.3).mean().shift().fillna(0.5).round(2)
    ratings = {"fine": learning, "flat": 0.5, "ends": learning.round(), "back": 1 - learning}
    table = pd.concat(
        [
            pd.DataFrame({"participant": k, "outcome": outcomes, "rating": v})
            for k, v in ratings.items()
        ],
        ignore_index=True,
    ).assign(session="", cue="")
    evidence = pd.DataFrame({"learner": [5, 0, 5, 5], "constant": 1}, index=list(ratings))
    assert set(people.marks(table, "graded", evidence, ["constant"]).itertuples(index=False)) == {
        ("flat", people.ONE_RATING),
        ("flat", people.NO_LEARNING),
        ("ends", people.ENDS_ONLY),
        ("back", people.BACKWARDS),
    }


@given(st.floats(-1e6, 1e6).filter(lambda x: abs(x) > 1e-12))
def test_an_estimate_keeps_its_side_of_zero(value):
    shown = float(estimate(value).replace("\N{MINUS SIGN}", "-").replace(",", ""))
    assert shown == pytest.approx(value, rel=0.06)


@given(st.text())
def test_no_id_leaves_its_steps_folder(name):
    assert re.fullmatch(r"6-robustness/[\w-]+", _folder(f"6-robustness/without {name}"))
