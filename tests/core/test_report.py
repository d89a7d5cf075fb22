import json
import re
import shlex
from dataclasses import replace
from html import unescape
from pathlib import Path

import click
import pandas as pd
import pytest

import latentfit
from latentfit.report import page
from latentfit.report.findings import findings, methods, summary
from latentfit.report.page import render_report
from latentfit.report.repeat import reading_flags, runs, table_digest
from latentfit_api.cli import options, settings

INPUTS = Path(__file__).parent.parent / "inputs"
QUICK = {"restarts": 0, "effort": 0.01}
BELIEF = {"tau_shock": 1, "tau_noshock": 1, "alpha0": 2, "beta0": 2}
# Few free parameters make for quick fits and small figures.
MODELS = [
    {"name": "one-state", "fixed": BELIEF},
    {"name": "n-state", "fixed": {**BELIEF, "eta": 3}, "bounds": {"decay": [0.5, 0.99]}},
]


@pytest.fixture(scope="module")
def table():
    return latentfit.simulate("reversal", "n-state", participants=3, seed=2)


@pytest.fixture(scope="module")
def fitted(table):
    return latentfit.fit(table, MODELS, cues=["reversal"], seed=7, **QUICK)


@pytest.fixture(scope="module")
def followed_up(fitted):
    result = latentfit.cross_validate(latentfit.calibrate(fitted, simulations=2), folds=2)
    return latentfit.recover(result, simulations=3, autocorrelation=0.4, effort=0.02)


@pytest.fixture(scope="module")
def html(followed_up):
    return render_report(followed_up)


def sections(html):
    return re.findall(r'<section id="(.+?)"', html)


def test_the_report_opens_with_the_findings_and_has_every_part(followed_up, html):
    opening = unescape(html.partition("<nav")[0])
    found = findings(followed_up)
    assert all(sentence in opening for sentence in found.headline + found.caveats)
    assert sections(html) == [
        "finding", "comparison", "calibration", "cross-validation", "recovery",
        "behaviour", "participants", "warnings", "reading", "methods", "repeat", "references",
    ]  # fmt: skip
    assert html.count("<img") == 6 + 1 + 3  # The jobs', the curves, and each person's.
    assert "Zika" in html and not any(unused in html for unused in ("Pisupati", "Acerbi"))


def test_the_report_needs_nothing_else(html):
    assert "<script" not in html
    assert all(url.startswith(("data:", "#")) for url in re.findall(r'(?:src|href)="(.*?)"', html))


def test_tables_round_the_results(followed_up):
    first = followed_up.comparison.iloc[0]
    shown = summary(followed_up).tables[0]
    row = dict(zip(shown.headings, shown.rows[0], strict=True))
    assert (row["Model"], row["Lowest for"]) == (first["model"], str(first["wins"]))
    mean_bic = float(row["Mean BIC"].replace("\N{MINUS SIGN}", "-").replace(",", ""))
    assert mean_bic == pytest.approx(first["mean_bic"], abs=0.05)


@pytest.mark.usefixtures("undrawn")
def test_what_is_capped_says_so(fitted, monkeypatch):
    monkeypatch.setattr(page, "MOST_FITS_DRAWN", 2)
    monkeypatch.setattr(page, "MOST_ROWS", 4)
    html = render_report(fitted)
    assert "the first 1 of 3 participants" in html
    assert "Not shown: 2 more rows. See comparison_series.csv." in html


def test_methods_state_the_true_settings(followed_up):
    fitting, calibration, held_out, recovery = methods(followed_up)
    assert "3 participants" in fitting and "fitted to the cue reversal" in fitting
    assert "n-state (Zika et al., 2023) had 1 free parameter: decay (0.5 to 0.99)" in fitting
    assert "eta fixed at 3" in fitting
    assert "effort of 0.01 alone, with no restarts (seed 7)" in fitting
    assert "BADS" not in fitting
    assert "simulated 2 times from its one-state fit" in calibration
    assert "2 folds" in held_out
    assert "autocorrelation of 0.4" in recovery
    assert "effort of 0.02" in recovery


def test_methods_tell_the_plain_protocol_and_each_models_restarts(fitted):
    first, second = fitted.spec.models
    models = [first, second.model_copy(update={"restarts": 9})]
    spec = fitted.spec.model_copy(update={"search": False, "restarts": 45, "models": models})
    fitting = methods(replace(fitted, spec=spec))[0]
    assert "45 runs (for one-state) and 9 runs (for n-state) of Bayesian adaptive" in fitting
    assert "global search" not in fitting


def test_the_stated_settings_repeat_each_job(table, followed_up):
    calls = {
        "fit": (latentfit.fit, "fits"),
        "calibration": (latentfit.calibrate, "calibration"),
        "cross-validation": (latentfit.cross_validate, "cross_validation"),
        "recovery": (latentfit.recover, "recovery_points"),
    }
    assert [run.kind for run in runs(followed_up)] == list(calls)
    for run in runs(followed_up):
        call, name = calls[run.kind]
        again = call(table, **json.loads(run.settings))
        pd.testing.assert_frame_equal(again.table(name), followed_up.table(name))
    assert shlex.split(run.command)[:4] == ["latentfit", "recover", "FILE", "--spec"]


def test_the_stated_flags_read_the_same_trials():
    odd = pd.DataFrame(
        {
            "who is": "a",
            "phase": ["late, very", "late, very", "early", "early"],
            "trial": [1, 2, 1, 2],
            "outcome": ["x", "y", "y", "x"],
            "rating": [1, -99, 3, 5],
        }
    )
    trials = latentfit.read_trials(
        odd,
        columns={"participant": "who is"},
        rating_scale=(1, 7),
        missing=["-99"],
        shock="y",
        phase_order=["early", "late, very"],
    )
    command = click.command()(options.reading(lambda **flags: settings.reading(flags)))
    stated = command.main(reading_flags(trials), standalone_mode=False)
    assert table_digest(latentfit.read_trials(odd, **stated)) == table_digest(trials)


def test_the_digest_follows_the_trials_and_nothing_else(table):
    def digest(frame):
        return table_digest(latentfit.read_trials(frame))

    assert digest(table) == digest(table.assign(age=30))
    changed = table.copy()
    changed.loc[changed["rating"].first_valid_index(), "rating"] = 0.123
    assert digest(changed) != digest(table)


@pytest.mark.usefixtures("undrawn")
def test_users_text_is_escaped():
    models = [MODELS[0], {**MODELS[1], "label": "<i>m</i>"}]
    result = latentfit.fit(INPUTS / "formula_ids.csv", models, **QUICK)
    html = render_report(result.select(exclude={"=1+1": "<script>why"}))
    assert "&lt;b&gt;x&lt;/b&gt;" in html
    assert "=1+1" in html
    assert not re.search("<b>x|<i>m|<script", html)


@pytest.mark.parametrize("name", ["flat_ratings.csv", "missed_ratings.csv"])
def test_awkward_ratings_are_reported(name):
    result = latentfit.fit(INPUTS / name, MODELS[:1], **QUICK)
    html = render_report(result)
    assert ("The ratings are constant" in html) == (name == "flat_ratings.csv")
    assert "Protected exceedance" not in html
    if name == "missed_ratings.csv":
        assert html == render_report(result)


@pytest.mark.usefixtures("undrawn")
def test_a_job_without_a_finished_fit(fitted):
    failed = [replace(r, status="failed", estimate=None, note="It broke.") for r in fitted.records]
    html = render_report(replace(fitted, records=failed))
    assert "No fit has a result" in html
    assert html.count("It broke.") == 6
    assert "participants" not in sections(html)


@pytest.mark.usefixtures("undrawn")
def test_a_recovery_without_data():
    result = latentfit.recover(None, MODELS, task="reversal", simulations=2, **QUICK)
    html = render_report(result)
    assert sections(html) == ["finding", "recovery", "methods", "repeat", "references"]
    assert findings(result).headline[0].startswith("Model recovery")
    assert "latentfit recover --spec recovery.json" in html


@pytest.mark.usefixtures("undrawn")
def test_everyone_excluded(followed_up):
    result = followed_up.select(exclude=dict.fromkeys(["p001", "p002", "p003"], "asleep"))
    assert "exclude 3 participants" in render_report(result)
