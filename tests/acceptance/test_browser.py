"""A real Chromium against a real server."""

import itertools
import re
import shutil
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import docx
import pandas as pd
import pytest
from playwright.sync_api import expect, sync_playwright

import latentfit
from benchmarks._population import study
from tests.support.layouts import zipped
from tests.support.studies import INPUTS, QUICK
from tests.support.warm import WarmLab

QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--no-first-run",
]
PATIENCE_MS = 120_000
NAMES = map("ada{}".format, itertools.count())
FIGURES_LOADED = """() => Promise.all([...document.images].map(image => {
    image.loading = "eager";
    return image.decode();
}))"""


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    """One server for all tests. Each has a user of its own, and so sees nothing of the others."""
    with WarmLab(tmp_path_factory.mktemp("browser"), require_tokens=True) as installation:
        installation.serve("--workers", 1)
        yield installation


@pytest.fixture(scope="module")
def chromium(installed):
    # The shell is the same engine without the browser's own interface, at a third of the cost.
    program = shutil.which("chromium-headless-shell") or installed("chromium")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=QUIET)
        expect.set_options(timeout=PATIENCE_MS)
        yield browser
        browser.close()


@pytest.fixture
def page(chromium):
    with chromium.new_page(viewport={"width": 390, "height": 800}) as opened:
        opened.set_default_timeout(PATIENCE_MS)
        yield opened


def sign_in(page, lab):
    token = lab.add_user(next(NAMES))
    page.goto(lab.url)
    page.get_by_label("Your token").fill(token)
    page.keyboard.press("Enter")
    page.get_by_role("button", name="Sign out").wait_for()
    return token


def assert_tidy(page):
    page.wait_for_load_state()
    page.evaluate(FIGURES_LOADED)
    assert page.locator("b").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_from_a_file_to_the_report(page, lab):
    complaints, requests = [], []
    page.on("console", lambda line: line.type in ("error", "warning") and complaints.append(line))
    page.on("pageerror", lambda error: complaints.append(error))
    page.on("request", lambda request: requests.append(request.url))
    token = sign_in(page, lab)

    page.get_by_label("A file of trials").set_input_files(INPUTS / "formula_ids.csv")
    page.get_by_role("button", name="Upload", exact=True).click()
    page.get_by_role("button", name="Yes, use this reading").click()
    expect(page.locator("#exclusions option")).to_have_text(["Choose…", "=1+1", "<b>x</b>"])
    assert_tidy(page)

    page.locator("#questions > summary").click()
    page.get_by_role("link", name="Fit models").click()
    page.get_by_role("checkbox", name="n-state").uncheck()
    expect(page.locator("#estimate")).to_contain_text("2 fits")
    page.get_by_role("checkbox", name="n-state").check()
    page.get_by_role("radio", name="Quick").check()
    expect(page.locator("#estimate")).to_contain_text("4 fits")
    page.get_by_role("button", name="Start fitting").dblclick()

    settings = page.get_by_text("This job's settings")
    settings.press("Enter")
    expect(page.locator("#status")).to_have_text("Finished")
    expect(settings).to_be_focused()
    expect(page.get_by_text("Job id")).to_be_visible()
    assert_tidy(page)
    job = page.url

    page.get_by_role("link", name="<b>x</b>").click()
    expect(page.get_by_role("heading", level=1)).to_have_text("Participant <b>x</b>")
    expect(page.get_by_alt_text("Ratings and predictions")).to_have_count(1)
    assert_tidy(page)

    page.goto(job)
    with page.expect_download() as download:
        page.get_by_role("link", name="Download the report").click()
    report = download.value.path().read_text()
    assert "n-state" in report and "<b>x</b>" not in report

    page.goto(lab.url)
    expect(page.locator("#jobs li")).to_have_count(1)
    assert complaints == []
    assert all(url.startswith(f"{lab.url}/") and token not in url for url in requests)

    page.goto(job)
    page.get_by_role("button", name="Sign out").click()
    page.get_by_label("Your token").wait_for()
    for _ in range(2):
        page.go_back()
        expect(page.get_by_label("Your token")).to_be_visible()
        assert "formula_ids" not in page.content()


def test_from_a_dataset_to_a_persons_posterior_and_the_report(page, lab):
    sign_in(page, lab)
    page.get_by_label("A file of trials").set_input_files(INPUTS / "formula_ids.csv")
    page.get_by_role("button", name="Upload", exact=True).click()
    page.get_by_role("button", name="Yes, use this reading").click()
    page.locator("#questions > summary").click()
    page.get_by_role("link", name="Posteriors and evidence").click()
    page.get_by_text("Advanced").click()
    page.get_by_label("Effort").fill("0.1")
    page.get_by_role("button", name="Start the posterior").click()
    expect(page.locator("#status")).to_have_text("Finished")
    expect(page.locator("#finding .headline")).to_contain_text("The evidence")
    expect(page.locator("#people")).to_contain_text("Evidence: ")
    assert_tidy(page)
    job = page.url

    page.get_by_role("link", name="<b>x</b>").click()
    for title in ("Ratings and posterior predictions", "Priors and posteriors", "Pairs of"):
        expect(page.get_by_alt_text(title)).to_have_count(1)
    expect(page.get_by_text("implied_learning_rate_shock")).to_have_count(2)
    assert_tidy(page)

    page.goto(job)
    with page.expect_download() as download:
        page.get_by_role("link", name="Download the report").click()
    report = download.value.path().read_text()
    assert "The priors were independent" in report and "<b>x</b>" not in report


def fit_quickly(page, fits):
    page.get_by_role("button", name="Yes, use this reading").click()
    page.locator("#questions > summary").click()
    page.get_by_role("link", name="Fit models").click()
    page.get_by_role("checkbox", name="n-state").uncheck()
    page.get_by_role("radio", name="Quick").check()
    expect(page.locator("#estimate")).to_contain_text(f"{fits} fits")
    page.get_by_role("button", name="Start fitting").click()
    expect(page.locator("#status")).to_have_text("Finished")


def test_a_wide_workbook_and_a_bids_folder_reach_a_fit(page, lab, tmp_path):
    def upload(path):
        page.goto(lab.url)
        page.get_by_label("A file of trials").set_input_files(path)
        page.get_by_role("button", name="Upload", exact=True).click()

    sign_in(page, lab)
    pd.read_csv(INPUTS / "layouts" / "wide.csv").to_excel(tmp_path / "wide.xlsx", index=False)
    upload(tmp_path / "wide.xlsx")
    assert_tidy(page)
    page.get_by_role("link", name="Patterns of a wide table").click()
    expect(page.get_by_role("img", name="CSp: 9 ratings and 3 shocks")).to_be_visible()
    assert_tidy(page)
    fit_quickly(page, 4)

    events = (INPUTS / "layouts" / "file_per_phase_no_id").iterdir()
    files = {f"study/{path.name[:7]}/beh/{path.name}": path.read_bytes() for path in events}
    files["study/participants.tsv"] = "participant_id\tanxiety\nsub-k01\t31\nsub-k02\t48\n"
    (tmp_path / "bids.zip").write_bytes(zipped(files))
    upload(tmp_path / "bids.zip")
    expect(page.get_by_text("order is a guess")).to_be_visible()
    page.get_by_text("No, read it differently").click()
    page.get_by_label("Order of the phases").fill("habituation, acquisition, extinction")
    page.get_by_role("button", name="Read it again").click()
    expect(page.locator(".facts")).to_contain_text("habituation, acquisition and extinction")
    expect(page.locator(".facts")).to_contain_text("anxiety")
    expect(page.get_by_text("order is a guess")).to_have_count(0)
    fit_quickly(page, 4)


def test_a_page_follows_its_follow_ups_and_notices_a_deletion(page, lab):
    token = sign_in(page, lab)
    client, name = lab.client(token), "participant-" + "0123456789" * 12
    steady = {"rate_shock": 0.4, "rate_noshock": 0.4, "sigma": 0.05}
    people = latentfit.simulate("reversal", "rescorla-wagner", steady, participants=2)
    dataset = client.upload(people.query("cue == 'reversal'").replace({"p001": name}))
    fit = client.submit(dataset.id, models=["constant", "rescorla-wagner"], **QUICK)
    client.wait(fit.id, progress=False)
    calibration = client.submit(fit_job_id=fit.id, kind="calibration", simulations=19)
    page.set_viewport_size({"width": 1100, "height": 800})
    page.goto(f"{lab.url}/jobs/{fit.id}")
    assert page.locator("#people").evaluate("box => box.scrollWidth <= box.clientWidth")
    expect(page.locator(f"#job-{calibration.id}")).to_contain_text("Finished")
    expect(page.locator("#finding")).to_contain_text("does better than it would on constant")
    expect(page.locator("#calibration_groups")).to_contain_text("0.05")

    slow = client.submit(fit_job_id=fit.id, kind="recovery", simulations=2, restarts=500)
    page.goto(f"{lab.url}/jobs/{slow.id}")
    client.delete_dataset(dataset.id)
    expect(page.get_by_role("heading", level=1)).to_have_text("There is nothing here")


def test_a_form_posted_from_another_origin_is_refused(page, lab, tmp_path):
    sign_in(page, lab)
    (folder := tmp_path / "elsewhere").mkdir()
    form = f'<form method="post" action="{lab.url}/example"><button>Send</button></form>'
    (folder / "index.html").write_text(form)
    handler = partial(SimpleHTTPRequestHandler, directory=folder)
    # Another port is the same site, so the cookie is sent, and only the Origin check is left.
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as elsewhere:
        threading.Thread(target=elsewhere.serve_forever, daemon=True).start()
        page.goto(f"http://127.0.0.1:{elsewhere.server_port}")
        elsewhere.shutdown()
    with page.expect_response(f"{lab.url}/example") as answer:
        page.get_by_role("button").click()
    assert answer.value.status == 403
    expect(page.get_by_text("another origin are refused")).to_be_visible()


def test_from_a_dataset_to_the_forest_plot_and_the_report(page, lab, tmp_path):
    trials = study("browser", 10, 30, {"rate_shock": 1.5})
    trials.to_csv(file := tmp_path / "study.csv", index=False)
    sign_in(page, lab)
    page.get_by_label("A file of trials").set_input_files(file)
    page.get_by_role("button", name="Upload", exact=True).click()
    page.get_by_role("button", name="Yes, use this reading").click()
    page.locator("#questions > summary").click()
    page.get_by_role("link", name="Population fit").click()
    for model in ("one-state", "n-state"):
        page.get_by_role("checkbox", name=model).uncheck()
    page.get_by_role("checkbox", name="rescorla-wagner").check()

    page.get_by_label("Or type the formula").fill("__import__('os')")
    page.get_by_role("button", name="Start the population").click()
    expect(page.locator("#estimate")).to_contain_text("formula")
    page.get_by_label("Or type the formula").fill("")
    page.get_by_role("checkbox", name="arm").first.check()
    expect(page.locator("#estimate")).to_contain_text("~ arm")
    page.get_by_role("button", name="Start the population").click()

    expect(page.locator("#status")).to_have_text("Finished")
    expect(page.locator("#finding .headline")).to_contain_text("higher for drug")
    expect(page.get_by_alt_text(re.compile(r"^Effects\."))).to_have_count(1)
    assert_tidy(page)
    with page.expect_download() as download:
        page.get_by_role("link", name="Download the report").click()
    assert "arm was treatment-coded against control" in download.value.path().read_text()


def test_from_a_file_to_the_verdict_and_the_word_file(page, lab, tmp_path):
    # Draws differ between kinds of CPU, so every analysis's interval must be well clear of 0.
    trials = study("known", 16, 30, {"rate_shock": 1.2}, sds={"rate_shock": 0.2})
    trials.to_csv(file := tmp_path / "drug.csv", index=False)
    sign_in(page, lab)
    page.get_by_label("A file of trials").set_input_files(file)
    page.get_by_role("button", name="Upload", exact=True).click()
    page.get_by_role("button", name="Yes, use this reading").click()
    page.get_by_label("Does", exact=True).select_option("rate_shock")
    page.get_by_label("depend on").select_option("arm")
    assert_tidy(page)

    page.get_by_role("button", name="See the time and the settings").click()
    page.get_by_label("Compare arm against").select_option("drug")
    page.get_by_text("Advanced").click()
    page.get_by_role("checkbox", name="rescorla-wagner").check()
    page.get_by_label("Effort").fill("0.1")
    assert_tidy(page)
    page.get_by_role("button", name="Start the study").click()

    expect(page.get_by_role("region", name="Steps")).to_contain_text("Waiting")
    expect(page.locator(".headline")).to_contain_text("Provisional: for the learning rate")
    expect(page.locator(".headline")).to_contain_text("Holds:")
    expect(page.locator(".headline")).to_contain_text("between control and drug was \N{MINUS SIGN}")
    assert_tidy(page)
    with page.expect_download() as download:
        page.get_by_role("link", name="Download the Word file").click()
    with download.value.path().open("rb") as word:
        assert len(docx.Document(word).inline_shapes) == 5
