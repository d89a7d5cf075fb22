"""Runs the manual's examples, as they stand, against a real server."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

import latentfit
from latentfit.jobs.study_file import StudyFile
from tests.support.studies import read_fits, reversal_study
from tests.support.warm import WarmLab

ROOT = Path(__file__).parents[2]
QUICKLY = """latentfit() {
    [ $1 != study ] || set -- "$@" --effort 0.1
    [ $1 = check ] || set -- "$@" --workers 1
    command latentfit "$@"
}"""


def examples(page, language):
    text = (ROOT / "docs" / page).read_text()
    return "\n".join(re.findall(rf"^```{language}\n(.*?)^```", text, re.DOTALL | re.MULTILINE))


@pytest.fixture(scope="module")
def run_page(tmp_path_factory):
    with WarmLab(tmp_path_factory.mktemp("manual")) as lab:
        reversal_study(2).to_csv(lab.folder / "study.csv", index=False)
        (lab.folder / "examples").symlink_to(ROOT / "examples")
        programs = {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
        signed_in = {"LATENTFIT_URL": lab.url, "LATENTFIT_TOKEN": lab.add_user("ann")}
        lab.serve("--workers", 1)

        def run(page, language, *interpreter, first=""):
            (lab.folder / "example").write_text(f"{first}\n{examples(page, language)}")
            done = subprocess.run(
                [*interpreter, "example"],
                cwd=lab.folder,
                env=lab.environment | programs | signed_in,
                capture_output=True,
                text=True,
            )
            assert done.returncode == 0, done.stderr
            return lab.folder, done.stdout

        yield run


def test_the_curl_examples(run_page, installed):
    installed("curl"), installed("jq")
    folder, printed = run_page("http.md", "bash", "bash", "-euo", "pipefail")
    assert '"n_participants": 1' in printed
    assert read_fits(folder / "fits.csv")["status"].tolist() == ["final"] * 4
    assert "held-out" in (folder / "report.html").read_text().lower()


def test_the_python_and_r_examples(run_page, installed):
    folder, printed = run_page("python.md", "python", sys.executable)
    assert "mean_held_out_nll" in printed
    assert (folder / "p002.pdf").read_bytes().startswith(b"%PDF")

    means = read_fits(folder / "results" / "fits.csv").groupby("model")["bic"].mean()
    _, printed = run_page("r.md", "r", installed("Rscript"))
    found = dict(re.findall(r"^\d +(\S+-state) +(\S+)$", printed, re.MULTILINE))
    assert {model: float(bic) for model, bic in found.items()} == pytest.approx(
        means.to_dict(), abs=1e-3
    )


def test_the_tutorial_leads_to_the_verdict_that_it_promises(run_page):
    folder, printed = run_page("tutorial.md", "bash", "bash", "-euo", "pipefail", first=QUICKLY)
    (drug,) = pd.read_csv(folder / "results/study/hypotheses.csv").itertuples()
    assert (drug.contrast, drug.verdict) == ("arm[T.verum]", "holds") and "Holds" in printed
    assert drug.lower < -0.2 < drug.upper < 0
    assert (folder / "results/study/results.docx").read_bytes().startswith(b"PK")
    sizes = pd.read_csv(folder / "results/plan/sample_sizes.csv").set_index("basis")["estimate"]
    assert sizes["stated"] > sizes["estimate"]
    assert "We will test" in (folder / "results/plan/preregistration.txt").read_text("utf-8")


def test_the_examples_of_settings_are_accepted(tmp_path):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    (tmp_path / "study.toml").write_text(examples("study.md", "toml"))
    stated = StudyFile.read(tmp_path / "study.toml")
    trials = latentfit.read_trials(
        stated.data.file, covariates=stated.data.covariates, **stated.reading
    )
    assert latentfit.dry_run(trials, kind="study", **stated.settings).fits > 0
    assert latentfit.dry_run(reversal_study(2), **json.loads(examples("jobs.md", "json"))).fits > 0


def test_every_file_that_the_architecture_names_exists():
    files = [path.as_posix() for path in ROOT.glob("[!.]*/**/*.py")]
    for name in re.findall(r"`([\w/]+\.py)`", (ROOT / "docs/architecture.md").read_text()):
        assert any(file.endswith(f"/{name}") for file in files), name


def test_every_link_between_pages_leads_somewhere():
    for page in (*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")):
        for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            linked = page.parent / target if target else page
            assert linked.exists(), (page.name, target)
            if anchor:
                headings = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE)
                slugs = [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]
                assert anchor in slugs, (page.name, target, anchor)
