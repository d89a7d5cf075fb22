"""The pages as a browser without JavaScript uses them."""

import io
import re
import time

import pandas as pd
import pytest
from sqlmodel import select, update

from latentfit.jobs.export import to_csv
from latentfit.jobs.table_layout import HUNDREDTHS
from latentfit_api.pages.sign_in import SESSION_SECONDS
from latentfit_api.service.drafts import KEPT_SECONDS
from latentfit_infra import accounts
from latentfit_infra.tables import Draft, Visit
from tests.support.browsing import addresses, browser, token, words
from tests.support.site import Site
from tests.support.studies import INPUTS, PLAIN, reversal_study

QUICK_FIT = {"model": ["one-state", "n-state"], "mode": "quick", "effort": "0.01"}
ODD_IDS = ["=1+1", "<b>x</b>", "a/b?c#d", ".."]


def drafts(site):
    with site.database.read() as session:
        return session.exec(select(Draft.id)).all()


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    """A finished fit of people with awkward ids: the site, its owner, the dataset and the job."""
    table = reversal_study(4).filter(regex="^(?!true_)")
    people = table["participant"].unique()
    table["anxiety"] = table["participant"].map(dict(zip(people, [30, 52, 41, 47], strict=True)))
    table["participant"] = table["participant"].map(dict(zip(people, ODD_IDS, strict=True)))
    with Site(home=tmp_path_factory.mktemp("home")) as site:
        ada = browser(site, "ada")
        dataset = ada.dataset(table.to_csv(index=False).encode())
        job = ada.start(f"{dataset}/fit", cue=table["cue"].unique().tolist(), **QUICK_FIT)
        site.work()
        yield site, ada, dataset, job


def test_signing_in_leads_back_to_the_wanted_page_and_out_again(site):
    secret, visitor = token(site, "ada"), browser(site)
    assert visitor.get("/?jobs_page=2").url.params["next"] == "/?jobs_page=2"
    assert "not valid" in visitor.post("/sign-in", data={"token": "lf_wrong"}).text
    answer = visitor.post("/sign-in", data={"token": f" {secret} ", "next": "/?jobs_page=2"})
    assert answer.url.params["jobs_page"] == "2"
    cookie = answer.history[0].headers["set-cookie"].lower()
    assert "httponly" in cookie and "samesite=lax" in cookie and "; secure" not in cookie
    visitor.post("/sign-out")
    assert visitor.get("/").url.path == "/sign-in"


def test_a_session_ends_when_it_expires_or_its_token_is_revoked(site):
    ada, bob = browser(site, "ada"), browser(site, "bob")
    with site.database.write() as session:
        accounts.revoke_tokens(session, "bob")
    assert [visitor.get("/").url.path for visitor in (ada, bob)] == ["/", "/sign-in"]
    with site.database.write() as session:
        session.exec(update(Visit).values(expires_at=Visit.expires_at - SESSION_SECONDS))
    assert ada.get("/").url.path == "/sign-in"


@pytest.mark.parametrize("target", ["//localhost", "/\\localhost", "/\t/localhost", "http://x"])
def test_signing_in_under_https_stays_on_this_site(site, target):
    fields = {"token": token(site, "ada"), "next": target}
    visitor = browser(site, address="https://127.0.0.1")
    answer = visitor.post("/sign-in", data=fields, follow_redirects=False)
    assert answer.headers["location"] == "/"
    assert "; Secure" in answer.headers["set-cookie"]


def test_without_accounts_the_example_needs_no_sign_in(site):
    visitor = browser(site)
    assert "Sign" not in visitor.see("/sign-in")
    dataset = visitor.post(visitor.post("/example").url.path).url.path
    reading = visitor.api(dataset)["reading"]
    assert (reading["participants"], reading["warnings"]) == (12, [])
    assert reading["covariates"] == ["simulated_by"]


def test_errors_are_pages_for_people_and_documents_for_programs(site):
    visitor = browser(site)
    for answer in (visitor.get("/nowhere"), visitor.get("/", headers={"Host": "lab.test"})):
        assert answer.is_client_error and answer.headers["content-type"].startswith("text/html")
        assert "default-src 'none'" in answer.headers["content-security-policy"]
    assert visitor.get("/api/v1/nowhere").headers["content-type"] == "application/problem+json"
    documented = visitor.get("/openapi.json").json()["paths"]
    assert {p for p in documented if "/api/v1" not in p} == {"/health", "/ready", "/metrics"}


def test_an_ambiguous_file_is_settled_without_sending_it_again(site):
    ada = browser(site, "ada")
    draft = ada.upload((INPUTS / "likert.csv").read_bytes().replace(b"rating", b"answer"))
    assert "Name the rating column under “Columns”" in words(ada.see(draft))
    half = ada.see(draft, column="rating=answer", lowest="1")
    assert "give both" in half and 'value="rating=answer" selected' in half
    stated = {"column": "rating=answer", "lowest": "1", "highest": "9"}
    preview = ada.see(draft, **stated)
    assert "From 1 to 9 (as stated)" in words(preview)
    carried = dict(re.findall(r'type="hidden" name="(\w+)" value="([^"]*)"', preview))
    dataset, again = (ada.post(draft, data=carried).url.path for _ in range(2))
    assert dataset == again
    assert ada.api(dataset)["reading"]["rating_scale"] == [1, 9]
    reread = next(link for link in addresses(ada.see(dataset), "href") if draft in link)
    assert "From 1 to 9 (as stated)" in words(ada.see(reread))
    assert "table.csv" in ada.see("/")
    ada.post(f"{dataset}/delete")
    assert drafts(site) == []


def test_a_draft_is_purged_after_a_day(site):
    visitor = browser(site)
    old = visitor.upload(b"a,b")
    with site.database.write() as session:
        session.exec(update(Draft).values(created_at=time.time() - KEPT_SECONDS - 1))
    new = visitor.upload(b"a,b")
    assert visitor.get(old).status_code == 404
    browser(site)  # Starts the application again.
    assert drafts(site) == [new.rpartition("/")[2]]


def test_the_fit_form_gives_its_settings_to_one_job(site):
    visitor = browser(site)
    form = f"{visitor.dataset()}/fit"
    assert "12 fits, about" in words(visitor.see(form))
    fields = {**QUICK_FIT, "key": "k", "n-state.eta.fixed": "3", "one-state.decay.low": "0.5"}
    refused = visitor.post(form, data={**fields, "start": "yes", "n-state.decay.high": "0,9"})
    assert refused.status_code == 422 and 'value="0,9"' in refused.text
    visitor.post(form, data=fields)
    assert visitor.api("/jobs") == []
    job = visitor.start(form, **fields)
    assert visitor.start(form, **fields) == job
    spec = visitor.api(job)["spec"]
    assert (spec["restarts"], spec["effort"]) == (0, 0.01)
    assert [(model["fixed"], model["bounds"]) for model in spec["models"]] == [
        ({}, {"decay": [0.5, 0.999]}),
        ({"eta": 3}, {}),
    ]
    assert visitor.start(form, **fields, seed="1") != job


def test_a_job_says_what_to_do_in_each_state(site):
    visitor = browser(site)
    job = visitor.start(f"{visitor.dataset()}/fit", **QUICK_FIT)
    assert "No worker is alive" in visitor.see(job)
    site.work(1)
    assert "Provisional finding" in visitor.see(job)
    assert "has not run yet" in visitor.see(addresses(visitor.see(job), 'row"><a href')[-1])
    assert "cancelled with 1 of 4 fits done" in visitor.post(f"{job}/cancel").text
    assert [visitor.post(f"{job}/retry").status_code for _ in range(2)] == [200, 200]
    site.work()
    assert "data-live" not in visitor.see(job) and "Finished" in visitor.see(job)


def test_a_failed_fit_shows_its_cause(site, plugins):
    visitor = browser(site)
    job = visitor.start(f"{visitor.dataset()}/fit", model="broken", mode="quick")
    (plugins / "raise").touch()
    site.work()
    assert "Try again" in visitor.see(job)
    assert "on purpose" in visitor.see(addresses(visitor.see(job), 'row"><a href')[0])


def participant_list(page):
    return words(page.partition('id="people"')[2].partition("</table>")[0])


def test_the_list_shows_each_series_own_bics(fitted):
    _, ada, _, job = fitted
    fits = pd.read_csv(io.BytesIO(ada.get(f"/api/v1{job}/fits.csv").content))
    listing = participant_list(ada.see(job, search="A/B"))
    for cue, own in fits[fits["participant"] == "a/b?c#d"].groupby("cue"):
        (first, second), winner = own["bic"], own.loc[own["bic"].idxmin(), "model"]
        assert f"cue {cue} {first:,.2f} {second:,.2f} {winner} {abs(first - second):.2f}" in listing
    assert "=1+1" not in listing


def test_any_id_has_its_page_and_shows_as_text(fitted):
    _, ada, dataset, job = fitted
    for link, name in zip(addresses(ada.see(job), 'row"><a href'), ODD_IDS, strict=True):
        assert f"Participant {name} " in words(ada.see(link))
    for path in (dataset, f"{dataset}/measures", job, f"{job}/participant?id=<b>x</b>"):
        page = ada.see(path)
        assert "<b>" not in page and "<b>x</b>" in words(page)


def test_exclusions_and_scores_reach_a_finished_job(fitted):
    _, ada, dataset, job = fitted
    refused = ada.post(f"{dataset}/exclude", data={"participant": "..", "reason": " "})
    assert refused.status_code == 422 and 'value=".." selected' in refused.text
    ada.post(f"{dataset}/exclude", data={"participant": "..", "reason": "fell asleep"})
    assert "Excluded: fell asleep" in ada.see(job) and "of 3 participants" in ada.see(job).lower()
    ada.post(f"{dataset}/include", data={"participant": ".."})
    scores = pd.DataFrame({"who": ODD_IDS, "worry": [3, 1, 4, 2]}).to_csv(index=False)
    sent = {"files": {"file": ("scores.csv", scores)}}
    assert ada.post(f"{dataset}/scores", **sent).status_code == 422
    ada.post(f"{dataset}/scores", data={"participant_column": "who"}, **sent)
    asked = {"result": "bic_difference", "covariate": "worry"}
    pearson = ada.api(f"{job}/relation", **asked)["tables"]["correlations"][0]
    assert f"pearson 4 {HUNDREDTHS(pearson['r'])}" in words(ada.see(f"{job}/relation", **asked))


def test_every_figure_of_a_page_loads(fitted):
    _, ada, dataset, job = fitted
    pages = [
        ada.see(job, cue="reversal"),
        ada.see(f"{job}/participant", id="a/b?c#d", cue="reversal"),
        ada.see(f"{job}/relation", result="bic_difference", covariate="anxiety", cue="reversal"),
        ada.see(f"{dataset}/measures"),
        ada.see(f"{dataset}/relation", result="steepness", covariate="anxiety"),
    ]
    for page in pages:
        figure = next(a for a in addresses(page, "img src") if a.startswith("/api"))
        assert b"<svg" in ada.get(figure).content
    assert ada.get(figure.replace(".svg", ".pdf")).content.startswith(b"%PDF")
    for name in ("participant.svg", "recovery_matrices.svg", "other.svg", "parameters.gif"):
        assert ada.get(f"/api/v1{job}/figures/{name}").status_code == 422


@pytest.mark.parametrize(
    ("kind", "setting", "heading"),
    [
        ("recovery", "simulations", "Model recovery"),
        ("calibration", "simulations", "Calibration by group"),
        ("cross-validation", "folds", "Cross-validation by group"),
    ],
)
def test_a_follow_up_joins_the_results_of_its_fit(site, kind, setting, heading):
    visitor = browser(site)
    job = visitor.start(f"{visitor.dataset()}/fit", **QUICK_FIT | {"model": PLAIN["models"]})
    site.work()
    assert "fits, about" in words(visitor.see(f"{job}/follow-up/{kind}"))
    follow_up = visitor.start(f"{job}/follow-up/{kind}", **{setting: "2"})
    assert visitor.api(follow_up)["spec"][setting] == 2
    site.work()
    assert all(f"<summary>{heading}</summary>" in visitor.see(path) for path in (job, follow_up))
    if kind == "calibration":
        table = pd.read_csv(io.BytesIO(visitor.get(f"/api/v1{job}/tables/calibration.csv").content))
        listing = participant_list(visitor.see(job))
        assert "Calibrated p" in listing
        assert all(f" {p:.3g} " in f"{listing} " for p in table["p_value"])


def test_another_users_pages_are_not_found_until_shared(fitted):
    site, ada, dataset, job = fitted
    draft, ben = ada.upload(to_csv(reversal_study(4))), browser(site, "ben")
    person = f"{job}/participant?id=.."
    reads = [draft, person, f"{job}/follow-up/recovery", f"/api/v1{job}/figures/parameters.svg"]
    reads += [f"{dataset}{part}" for part in ("", "/fit", "/measures", "/relation", "/delete")]
    reads += [f"{job}{part}" for part in ("", "/relation", "/delete")]
    writes = [f"{dataset}/{part}" for part in ("fit", "exclude", "include", "share", "delete")]
    writes += [f"{job}/{part}" for part in ("cancel", "retry", "share", "delete")]
    assert {ben.get(path).status_code for path in reads} == {404}
    assert {ben.post(path).status_code for path in [draft, *writes]} == {404}
    ben.post(f"{draft}/discard")
    assert ada.get(draft).status_code == 200

    ada.post(f"{job}/share", data={"shared": "yes"})
    assert all("table.csv" not in ben.see(path) for path in ("/", job, person))
    assert ben.post(f"{job}/delete").status_code == 403


def test_a_follow_up_shows_with_its_fit_until_the_exclusions_change(site):
    visitor = browser(site)
    dataset = visitor.dataset(to_csv(reversal_study(3).query("cue == 'reversal'")))
    job = visitor.start(f"{dataset}/fit", **QUICK_FIT)
    site.work()
    visitor.post(f"{dataset}/exclude", data={"participant": "p001", "reason": "late"})
    recovery = visitor.start(f"{job}/follow-up/recovery", simulations="2")
    site.work()
    assert "Model recovery" in words(visitor.see(job)) and "names no winner" in visitor.see(
        recovery
    )
    visitor.post(f"{dataset}/include", data={"participant": "p001"})
    (reason,), page = visitor.api(recovery)["outdated"], words(visitor.see(job))
    assert "p001" in reason and reason in page and "Model recovery" not in page


def test_the_form_ties_parameters_and_shares_them_against_a_model_of_all_cues(site):
    visitor = browser(site)
    form = f"{visitor.dataset(to_csv(reversal_study(1)))}/fit"
    typed = {"cue": reversal_study(1)["cue"].unique().tolist(), "mode": "quick"}
    typed["rescorla-wagner.rate_noshock.tie"] = "rate_shock"

    def first_model(**more):
        return visitor.api(visitor.start(form, **typed, **more))["spec"]["models"][0]

    alone = first_model(model="rescorla-wagner")
    assert (alone["share"], alone["tie"]) == (None, {"rate_noshock": "rate_shock"})
    assert first_model(model=["rescorla-wagner", "updating"])["share"] == "cues"
    assert first_model(model=["rescorla-wagner", "updating"], share="no")["share"] is None
