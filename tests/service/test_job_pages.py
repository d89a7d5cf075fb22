"""What the pages of jobs tell, and in whose words."""

import pytest

import latentfit
from latentfit_api.service.results import Results
from latentfit_api.text_options import assignments, exclusions
from tests.support.browsing import addresses, browser, words
from tests.support.kinds import short_study
from tests.support.site import Site

QUICK_FIT = {"model": ["constant", "rescorla-wagner"], "mode": "quick", "effort": "0.01"}


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    with Site(home=tmp_path_factory.mktemp("pages")) as site:
        ada = browser(site, "ada")
        dataset = ada.dataset()
        job = ada.start(f"{dataset}/fit", **QUICK_FIT)
        site.work()
        yield site, ada, dataset, job


@pytest.mark.parametrize(
    ("typed", "said"),
    [
        ({"constant.level.fixed": "inf"}, "The fixed value of level in constant: 'inf' is not a"),
        ({"constant.level.fixed": "7"}, "The fixed value of level in constant: "),
        ({"effort": "0"}, "Search effort: it must be at least 0.01."),
        ({"restarts": "5"}, "Restarts: Quick runs none."),
        ({"seed": "1.5"}, "Seed: it must be a whole number."),
    ],
)
def test_a_forms_errors_use_its_own_words(lab, typed, said):
    _, ada, dataset, _ = lab
    assert said in words(ada.post(f"{dataset}/fit", data=QUICK_FIT | typed).text)


def test_a_design_with_stimuli_goes_from_its_upload_to_a_fit_by_condition(lab):
    site, ada, _, _ = lab
    people = latentfit.simulate("renewal", "generalising", participants=2)
    dataset = ada.dataset(people.to_csv(index=False).encode())
    assert "Contexts 'A', 'B'" in words(ada.see(dataset))
    (figure,) = (x for x in addresses(ada.see(f"{dataset}/measures"), "src") if "renewal" in x)
    assert ada.get(figure).status_code == 200
    assert 'name="generalising.rate_noshock.by"' in ada.see(f"{dataset}/fit")
    typed = QUICK_FIT | {"model": "generalising", "generalising.rate_noshock.by": "context"}
    job = ada.start(f"{dataset}/fit", **typed, cue=["CS+", "CS-"])
    site.work()
    assert "rate_noshock[B]" in ada.get(f"/api/v1{job}/tables/fits.csv").text


def test_a_follow_up_has_every_field_it_asks_for_and_points_to_the_whole_report(lab):
    site, ada, _, job = lab
    typed = {"generators": "ranges", "noise": "correlated", "simulations": "2"}
    form = f"{job}/follow-up/recovery"
    assert "Autocorrelation: state it" in words(ada.post(form, data=typed).text)
    assert 'name="autocorrelation"' in ada.see(form)
    recovery = ada.start(form, **typed, autocorrelation="0.5")
    assert "data-live" in ada.see(job)
    site.work()
    assert "data-live" not in ada.see(job)
    assert f"/api/v1{job}/report" in addresses(ada.see(recovery), "href")


def test_a_posterior_is_run_for_chosen_people_and_their_page_trusts_it(lab):
    site, ada, dataset, job = lab
    form = f"{job}/follow-up/posterior"
    assert 'name="people"' in ada.see(form)
    assert 'name="people"' in ada.see(f"{dataset}/new/posterior")
    assert (
        "nobody" in words(ada.post(form, data={"people": "7, nobody"}).text).split("Only these")[1]
    )
    later = ada.start(form, people="7")
    site.work()
    rows = ada.get(f"/api/v1{later}/tables/evidence").json()
    assert {row["participant"] for row in rows} == {"7"}
    assert "can be trusted" in words(ada.see(f"{later}/participant?id=7")).split("Effective")[-1]


def test_different_fits_look_different(lab):
    _, ada, dataset, _ = lab
    ada.start(f"{dataset}/fit", **QUICK_FIT, seed="4", **{"constant.level.fixed": "0.5"})
    assert "level changed · gaussian response · quick · seed 4" in words(ada.see("/"))


def test_a_persons_figure_downloads_under_their_id(lab):
    _, ada, _, job = lab
    answer = ada.get(f"/api/v1{job}/figures/participant.pdf", params={"participant": "7"})
    assert answer.headers["Content-Disposition"].endswith("participant_7.pdf")


def test_others_are_told_who_the_owner_is_and_get_no_form_to_delete(lab):
    site, ada, dataset, job = lab
    bob = browser(site, "bob")
    for path in (dataset, job):
        ada.post(f"{path}/share", data={"shared": "yes"})
        assert "by ada" in words(bob.see(path))
        asked = bob.see(f"{path}/delete")
        assert "Only its owner, ada," in asked and "Delete for good" not in asked


def test_a_follow_up_that_ends_while_the_page_is_made_keeps_the_page_live(lab, monkeypatch):
    site, ada, _, job = lab
    ada.start(f"{job}/follow-up/cross-validation", folds="3")
    read = Results.result
    with monkeypatch.context() as patch:
        patch.setattr(Results, "result", lambda *a, **k: (read(*a, **k), site.work())[0])
        assert "data-live" in ada.see(job)
    assert "data-live" not in ada.see(job)


def test_a_smaller_calibration_does_not_replace_a_larger(lab):
    site, ada, _, job = lab
    for simulations in (3, 2):
        ada.start(f"{job}/follow-up/calibration", simulations=simulations)
        site.work()
    table = ada.get(f"/api/v1{job}/tables/calibration_simulations.csv").text
    assert len(table.splitlines()) == 1 + 2 * 3


def test_a_ticked_cue_goes_along_to_a_relation(lab):
    _, ada, _, job = lab
    assert f"{job}/follow-up/relation?cue=A" in addresses(ada.see(job, cue="A"), "href")


@pytest.mark.parametrize("gap", [", ", ",", " "])
def test_lists_take_commas_or_spaces_and_a_sign_may_have_spaces(lab, gap):
    _, ada, _, _ = lab
    typed = {"correlation": f"rate_shock = 0.2{gap}0.3, rate_noshock = 0.1", "sizes": f"20{gap}40"}
    job = ada.start("/new/plan", model="rescorla-wagner", **typed)
    ada.post(f"{job}/cancel")
    spec = ada.api(job)["spec"]
    assert spec["correlation"] == {"rate_shock": [0.2, 0.3], "rate_noshock": [0.1]}
    assert spec["sizes"] == [20, 40]


def test_a_level_may_be_typed_as_results_print_it():
    typed = assignments(["arm = high dose, session = day 1"], "reference")
    assert typed == {"arm": "high dose", "session": "day 1"}
    assert exclusions(["k01 = fell asleep"]) == {"k01": "fell asleep"}


def test_a_current_follow_up_replaces_a_larger_one_that_is_out_of_date(lab):
    site, ada, _, _ = lab
    dataset = ada.dataset()
    job = ada.start(f"{dataset}/fit", **QUICK_FIT)
    site.work()
    ada.start(f"{job}/follow-up/recovery", generators="ranges", simulations=3)
    site.work()
    ada.post(f"{dataset}/exclude", data={"participant": "7", "reason": "asleep"})
    assert "out of date" in ada.see(job)
    ada.start(f"{job}/follow-up/recovery", generators="ranges", simulations=2)
    site.work()
    rows = ada.api(f"{job}/tables/recovery_simulations")
    assert len({row["simulation"] for row in rows}) == 2 and "outdated" not in rows[0]


def test_a_second_click_on_delete_leads_home_too(lab):
    _, ada, _, _ = lab
    dataset = ada.dataset()
    for path in (ada.start(f"{dataset}/fit", **QUICK_FIT), dataset):
        assert 'name="seen"' in ada.see(f"{path}/delete")
        clicks = [ada.post(f"{path}/delete", data={"seen": "yes"}) for _ in range(2)]
        assert [(each.status_code, each.url.path) for each in clicks] == [(200, "/")] * 2
        assert ada.get(path).status_code == 404


def test_a_studys_page_can_say_that_a_few_whole_numbers_are_a_score(lab):
    _, ada, _, _ = lab
    people = short_study(8)
    people["dose"] = people["participant"].str[-1].astype(int) % 4
    form = f"{ada.dataset(people.to_csv(index=False).encode())}/new/study"
    asked = {"quantity": "rate_shock", "term": "dose", "crossed": "", "model": "rescorla-wagner"}
    page = ada.post(form, data=asked).text
    assert "labels, or a score" in words(page) and 'value="(score)"' in page
    page = ada.post(form, data=asked | {"reference.dose": "(score)"}).text
    assert "labels, or a score" not in words(page)
