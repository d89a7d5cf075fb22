"""Amplitudes and yes-or-no answers by the pages, the routes and the command line."""

import io
import re

import pandas as pd
import pytest
from click.testing import CliRunner

import latentfit
from latentfit.jobs.export import to_csv
from latentfit_api.cli import main
from tests.core.test_choices_and_amplitudes import READING, SCR, study
from tests.support.browsing import addresses, browser, words
from tests.support.studies import INPUTS, QUICK, assert_same

FIELDS = {
    "column": ["rating=scr", "outcome=us_scr"],
    "rating_scale": "amplitude",
    "shock": "filled",
    "empty_outcome": "no-shock",
}
FLAGS = [
    "--column=rating=scr", "--rating-scale=amplitude", "--column=outcome=us_scr", "--shock=filled",
    "--empty-outcome=no-shock",
]  # fmt: skip


def responses_offered(form):
    menu = re.search(r'name="response".*?</select>', form, re.S)[0]
    return re.findall(r'value="(\w*)"', menu)


def expected_nll(model, **settings):
    trials = latentfit.read_trials(SCR, **READING)
    return pytest.approx(latentfit.fit(trials, [model], **QUICK, **settings).fits["nll"].tolist())


def test_skin_conductance_is_fitted_from_the_pages(site, undrawn):
    ann = browser(site)
    draft = ann.upload(SCR.read_bytes())
    assert "Rating scale: amplitude" in words(
        ann.get(draft, params={"column": FIELDS["column"]}).text
    )
    assert "Amplitudes, with no scale" in ann.see(draft, **FIELDS)
    dataset = ann.post(draft, data=FIELDS).url.path
    assert responses_offered(ann.see(f"{dataset}/fit")) == ["amplitude"]
    chosen = {"model": "pearce-hall", "pearce-hall.signal": "associability", "cue": ["CS+", "CS-"]}
    job = ann.start(f"{dataset}/fit", **chosen, **QUICK, score_shocked="true")
    site.work()
    found = [fit["nll"] for fit in ann.api(f"{job}/fits")["items"]]
    assert found == expected_nll("pearce-hall", signal="associability", score_shocked=True)
    for page in (ann.see(job), ann.see(f"{job}/participant", id="k01")):
        assert all(ann.get(figure).is_success for figure in addresses(page, "src"))
    assert "--rating-scale=amplitude" in ann.see(f"/api/v1{job}/report")


def test_skin_conductance_is_fitted_from_the_command_line(lab, invoke, undrawn):
    quick = ["--restarts=0", "--effort=0.01", "--workers=1", "--out=out"]
    assert invoke("fit", SCR, *FLAGS, "--models=hgf", "--signal=volatility", *quick).exit_code == 0
    assert pd.read_csv(lab.folder / "out/fits.csv")["nll"].tolist() == expected_nll(
        "hgf", signal="volatility"
    )
    assert pd.read_csv(lab.folder / "out/trajectories.csv")["volatility"].notna().all()


def test_the_form_offers_what_suits_the_dataset(site):
    ann = browser(site)
    graded = ann.see(f"{ann.dataset()}/fit")
    assert responses_offered(graded) == ["", "beta", "gaussian", "correlated", "anchored"]
    assert "score_shocked" not in graded
    assert 'value="forgetting"' in graded

    people = study("choice", "conditioning")
    people = people.assign(trial=people.groupby(["participant", "cue"]).cumcount())
    binary = ann.see(f"{ann.dataset(to_csv(people.drop(columns='phase')))}/fit")
    assert responses_offered(binary) == ["choice", "beta", "gaussian", "correlated", "anchored"]
    assert 'value="forgetting"' not in binary
    assert "The models of all cues are not offered" in binary


def test_the_list_of_models_says_when_to_use_each(site):
    def listed(*words):
        done = CliRunner().invoke(main, ["models", *map(str, words)], catch_exceptions=False)
        return set(re.findall(r"^([\w-]+): \w", done.stdout, re.M))

    served = {each["name"] for each in site.visitor().read("/responses")}
    assert listed() >= served >= {"choice", "amplitude", "beta"}
    of_stimuli = {"elemental", "generalising", "compound-kalman"}  # Neither file has any.
    assert listed() - listed(SCR, *FLAGS) == of_stimuli | (served - {"amplitude"})
    assert listed() - listed(INPUTS / "clean.csv") == of_stimuli | {"choice", "amplitude"}


def test_a_guest_gets_the_same_standardised_values_without_the_other_cues(site):
    ann, bob = site.user("ann"), site.user("bob")
    dataset = ann.upload(pd.read_csv(SCR), **FIELDS)
    job = ann.submit(dataset, models=["hgf"], cues=["CS+"], signal="uncertainty", shared=True)
    site.work()
    own, guests = (
        pd.read_csv(io.BytesIO(who.get(f"{job}/tables/trajectories.csv").content))
        for who in (ann, bob)
    )
    assert own["standardised"].notna().any()
    assert_same(guests, own)
