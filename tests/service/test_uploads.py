"""Reading options, scores and second readings, over HTTP and in the pages."""

import io
import json
import re
import zipfile
from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sqlmodel import update

from latentfit.data.read_options import ReadOptions
from latentfit_api.pages.forms import Typed
from latentfit_api.pages.reading_form import fields_of, options_in
from latentfit_api.text_options import as_fields, as_saved, read_options
from latentfit_infra.tables import Visit
from tests.support.browsing import addresses, browser, token, words
from tests.support.site import Site, on_both_databases
from tests.support.studies import INPUTS, reversal_study

LAYOUTS = INPUTS / "layouts"
WIDE = {"rating": "exp_{cue}_{trial}", "outcome": "us_{cue}_{trial}"}
REFERENCE = (LAYOUTS / "reference.csv").read_bytes()
TEXT = st.text(' ,=:"[]1a\n', min_size=1, max_size=4)
OPTIONS = st.fixed_dictionaries(
    {},
    optional={
        "columns": st.just({"cue": "a=b, c", "trial": ""}),
        "rating_scale": st.sampled_from([(2, 1), (-0.5, 1e21)]),
        "missing": st.lists(TEXT, max_size=2),
        "covariates_missing": st.lists(TEXT, max_size=2),
        "phase_order": st.lists(TEXT, min_size=1, max_size=2, unique=True),
        "keep": st.dictionaries(TEXT, st.lists(TEXT, min_size=1, max_size=2), max_size=2),
        "recode": st.fixed_dictionaries(
            {"cue": st.dictionaries(TEXT, TEXT, min_size=1, max_size=2)}
        ),
        "files": st.lists(TEXT, max_size=2),
        "phases": st.builds(lambda name: {name: (1, 4), "last": (5, 5)}, TEXT),
        "wide": st.just(WIDE),
        "file_name": st.just("{participant}_*"),
        "shock": st.just("filled"),
        "outcome_row": st.just("next"),
        "empty_outcome": st.just("no-shock"),
        "file_order": st.booleans(),
    },
)


@pytest.fixture(scope="module")
def local(tmp_path_factory):
    with Site(home=tmp_path_factory.mktemp("home")) as made:
        yield made


def send(visitor, path, content, name="scores.csv", **fields):
    return visitor.post(path, files={"file": (name, content)}, data=fields)


def confirm_address(page):
    return next(address for address in addresses(page, "action") if "?seen=" in address)


def confirm(visitor, answer):
    carried = re.findall(r'type="hidden" name="(\w+)" value="([^"]*)"', answer.text)
    return visitor.post(answer.url.path, data=dict(carried)).url.path


@given(OPTIONS)
def test_options_survive_each_way_of_writing_them(stated):
    options = ReadOptions(**stated)
    assert read_options(**as_fields(options)) == options
    assert read_options(as_saved(options)) == options
    typed = [(name, text) for name, texts in fields_of(options).items() for text in texts]
    assert options_in(Typed(typed)) == options


@pytest.mark.parametrize(
    "fields",
    [
        {"wide": [f"{role}={pattern}" for role, pattern in WIDE.items()]},
        {"wide": json.dumps(WIDE)},
        {"reading": json.dumps({"wide": WIDE})},
    ],
)
def test_options_over_http_are_saved_for_the_next_study(local, fields):
    visitor = local.visitor()
    saved = visitor.get(f"/datasets/{visitor.upload('layouts/wide.csv', **fields)}/reading.json")
    assert saved.json() == {"wide": WIDE}
    files = {"file": (LAYOUTS / "wide.csv").read_bytes(), "reading": saved.content}
    again = visitor.post("/datasets", files=files, data={"recode": "cue:CSp=CS+"})
    assert again.json()["reading"]["cues"] == ["CSm", "CS+"]


@pytest.mark.parametrize(
    "fields",
    [
        {"reading": "{"},
        {"reading": "[1]"},
        {"reading": '{"colour": 1}'},
        {"reading": '{"shock": "\\ud800"}'},
        {"keep": "no sign"},
        {"keep": '{"a": {"b": 1}}'},
        {"wide": "rating={colour}"},
        {"phases": "a=5-1"},
        {"outcome_row": "later"},
    ],
)
def test_a_malformed_option_is_refused(local, fields):
    answer = send(local.visitor(), "/datasets", REFERENCE, **fields)
    assert answer.status_code == 422 and answer.json()["errors"][0]["field"]


def test_a_page_words_a_remedy_by_its_fields_and_applies_it(local):
    visitor = browser(local)
    page = visitor.see(draft := visitor.upload((LAYOUTS / "wide.csv").read_bytes()))
    assert "under “Patterns of a wide table”" in words(page) and "--wide" not in page
    preview = words(visitor.see(next(link for link in addresses(page, "href") if draft in link)))
    assert "The trials of k01" in preview and "CSm 1 0 0.450" in preview


def test_a_page_asks_when_ratings_were_given(local):
    visitor = browser(local)
    page = visitor.see(visitor.upload((INPUTS / "more/rated_after_every.csv").read_bytes()))
    assert "When was each rating given?" in words(page)
    after = next(link for link in addresses(page, "href") if "rating_time=after" in link)
    assert "Was your file read correctly?" in words(visitor.see(after))


def test_the_previews_session_can_be_chosen(local):
    visitor = browser(local)
    draft = visitor.upload((INPUTS / "more/groups.csv").read_bytes())
    assert "The trials of q1, session 1" in words(visitor.see(draft))
    assert "The trials of q3, session 2" in words(visitor.see(f"{draft}?person=q3&session=2"))


def test_a_users_text_is_never_reworded(local):
    visitor = browser(local)
    draft = visitor.upload(b"id,us,rating\na,1,in missing (--missing x)\n")
    assert "'in missing (--missing x)' is not a number" in words(visitor.see(draft))


def test_a_mended_file_keeps_the_answers(local):
    visitor = browser(local)
    sound = (INPUTS / "likert.csv").read_bytes()
    draft = visitor.upload(sound + b"7,A,13,1,oops\n")
    answers = {"lowest": "1", "highest": "9", "missing": "-99, 0"}
    assert "A mended file" in visitor.see(draft, **answers)
    mended = send(visitor, f"{draft}/again", sound, **answers)
    stated = visitor.api(confirm(visitor, mended))["reading"]["stated"]
    assert (stated["rating_scale"], stated["missing"]) == ([1, 9], ["-99", "0"])


@on_both_databases
def test_each_form_of_an_upload_can_be_sent_twice(site):
    visitor, mended = browser(site, "ann"), {"file": ("mended.csv", REFERENCE)}

    def twice(path, **parts):
        """Twice at once, and once more afterwards."""
        with ThreadPoolExecutor(2) as pool:
            answers = list(pool.map(lambda _: visitor.post(path, **parts), range(2)))
        ((status, end),) = {
            (a.status_code, a.url.path) for a in [*answers, visitor.post(path, **parts)]
        }
        assert status == 200
        return end

    draft = twice("/uploads", files={"file": (INPUTS / "clean.csv").read_bytes()})
    confirming = confirm_address(visitor.see(draft))
    assert twice(f"{draft}/again", files=mended) == draft
    assert visitor.post(confirming).status_code == 409  # That page showed the other file.
    assert draft in addresses(visitor.see("/"), "href") and "mended.csv" in visitor.see("/")
    assert draft not in browser(site, "bob").see("/")

    dataset = twice(confirm_address(visitor.see(draft)))
    assert len(visitor.api("/datasets")) == 1 and draft not in visitor.see("/")
    twice(f"{dataset}/scores", files={"file": ("scores.csv", "id,bdi\nk01,3\nk02,4\n")})
    assert len(visitor.api(dataset)["reading"]["scores"]) == 1
    longer = twice(f"{dataset}/again", files={"file": REFERENCE + b"k02,17,CS+,0,50\n"})
    assert longer in visitor.see("/")
    assert twice(f"{longer}/discard") == "/" and longer not in visitor.see("/")


@pytest.mark.parametrize("size", [1, 3 * 2**20])
def test_an_expired_session_leads_back_to_the_upload(tmp_path, size):
    with Site(home=tmp_path) as site:
        secret, visitor = token(site, "ann"), browser(site)
        visitor.post("/sign-in", data={"token": secret})
        checking = f"{(draft := visitor.upload(REFERENCE))}?missing=-99"
        with site.database.write() as session:
            session.exec(update(Visit).values(expires_at=0))
        referer = {"Referer": f"http://127.0.0.1{checking}"}
        asked = visitor.post(f"{draft}/again", files={"file": b"0" * size}, headers=referer)
        assert "the form was not sent" in asked.text
        back = visitor.post("/sign-in", data={"token": secret, **asked.url.params})
        assert str(back.url).endswith(checking) and "The trials of k01" in back.text


@on_both_databases
def test_colleagues_are_led_to_a_newer_reading(site):
    ann, bob = browser(site, "ann"), browser(site, "bob")
    first = confirm(ann, ann.get(draft := ann.upload(REFERENCE)))
    ann.post(f"{first}/share", data={"shared": "yes"})
    job = bob.start(f"{first}/fit", model="constant", mode="quick", cue=["CS+", "CS-"])
    assert bob.api(first)["read_again_as"] is None
    second = confirm(ann, ann.get(draft, params={"missing": "-99"}))
    for path in (first, f"{first}/fit", job):
        assert second in addresses(bob.see(path), "href")
    assert "newer dataset" not in bob.see(second)
    ann.post(f"{second}/delete")
    assert bob.api(first)["read_again_as"] is None


def test_saved_answers_fill_the_form(local):
    visitor = browser(local)
    draft = visitor.upload((LAYOUTS / "wide.csv").read_bytes())
    saved = ("reading.json", as_saved(ReadOptions(wide=WIDE)))
    assert "The trials of k01" in visitor.post(f"{draft}/again", files={"reading": saved}).text
    refused = visitor.post(f"{draft}/again", files={"reading": ("a.csv", REFERENCE)})
    assert "Saved answers: this is not valid JSON" in words(refused.text)


def test_scores_are_listed_asked_about_and_removed(site):
    visitor = browser(site)
    dataset = visitor.dataset(REFERENCE)
    coded = "id,stai\nk01,-999\nk02,41\nk03,35\n"
    asked = send(visitor, f"{dataset}/scores", coded)
    assert "under “Missing codes of the scores”, as -999" in words(asked.text)
    send(visitor, f"{dataset}/scores", coded, covariates_missing="-999")
    page = words(send(visitor, f"{dataset}/scores", "id,bdi\nk01,3\nk02,4\n", "bdi.csv").text)
    assert "scores.csv stai" in page and "bdi.csv bdi" in page and "'k03'" in page
    assert "'k03'" not in words(visitor.post(f"{dataset}/scores/1/remove").text)
    assert visitor.api(dataset)["reading"]["covariates"] == ["bdi"]
    assert visitor.api(dataset)["reading"]["counts"][0]["participant"] == "k01"
    assert visitor.delete(f"/api/v1{dataset}/covariates/1").status_code == 404
    assert visitor.delete(f"/api/v1{dataset}/covariates/2").json()["reading"]["covariates"] == []


def test_an_older_tab_removes_no_other_table_of_scores(local):
    visitor = browser(local)
    dataset = visitor.dataset(REFERENCE)
    page = send(visitor, f"{dataset}/scores", "id,stai\nk01,3\nk02,4\n").text
    (remove,) = (address for address in addresses(page, "action") if address.endswith("/remove"))
    visitor.post(remove)
    send(visitor, f"{dataset}/scores", "id,bdi\nk01,3\nk02,4\n", "bdi.csv")
    assert visitor.post(remove).status_code == 200
    assert visitor.api(dataset)["reading"]["covariates"] == ["bdi"]


@on_both_databases
def test_another_reading_keeps_the_name_scores_and_exclusions(site):
    visitor = browser(site)
    dataset = confirm(visitor, visitor.get(draft := visitor.upload(REFERENCE)))
    reason = "left after 5\N{NO-BREAK SPACE}min"
    visitor.post(f"{dataset}/exclude", data={"participant": "k02", "reason": reason})
    visitor.post(f"{dataset}/rename", data={"name": "Study 1"})
    assert visitor.post(f"{dataset}/rename", data={"name": " "}).status_code == 422
    send(visitor, f"{dataset}/scores", "id,bdi\nk01,3\nk02,4\n")
    second = confirm(visitor, visitor.get(draft, params={"missing": "-99"}))
    third = confirm(visitor, send(visitor, f"{second}/again", REFERENCE + b"k02,17,CS+,0,-99\n"))
    assert len({dataset, second, third}) == 3
    for made in map(visitor.api, (second, third)):
        kept = made["name"], made["exclusions"], made["reading"]["covariates"]
        assert kept == ("Study 1", {"k02": reason}, ["bdi"])
    renamed = send(visitor, f"{third}/again", REFERENCE.replace(b"k02", b"K2"))
    assert "'k02' had been excluded" in words(renamed.text)
    assert visitor.patch(f"/api/v1{third}", json={"name": "Final"}).json()["name"] == "Final"
    assert "The trials of k02" in visitor.see(third, person="k02")


def test_downloads_state_who_is_excluded(local, undrawn):
    visitor = local.visitor()
    dataset_id = visitor.upload(reversal_study(2))
    job = visitor.submit(dataset_id, models=["rescorla-wagner", "pearce-hall"], cues=["reversal"])
    local.work()

    def table(path):
        return pd.read_csv(io.BytesIO(visitor.get(path).content))

    assert "excluded" not in table(f"{job}/fits.csv")
    visitor.put(f"/datasets/{dataset_id}/exclusions", json={"p002": "asleep"})
    fits = table(f"{job}/fits.csv")
    assert fits["excluded"].tolist() == (fits["participant"] == "p002").tolist()
    for path in (f"{job}/tables/comparison.csv", f"/datasets/{dataset_id}/measures/switches.csv"):
        assert set(table(path)["excluded_participants"]) == {"'p002'"}
    workbook = pd.read_excel(
        io.BytesIO(visitor.get(f"{job}/results.xlsx").content), "exclusions", engine="openpyxl"
    )
    assert workbook.to_numpy().tolist() == [["p002", "asleep"]]
    with zipfile.ZipFile(io.BytesIO(visitor.get(f"{job}/results.zip").content)) as archive:
        assert archive.read("exclusions.csv") == b"participant,reason\np002,asleep\n"
