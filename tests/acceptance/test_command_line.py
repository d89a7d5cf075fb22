import json
import os
import re
import shutil
import signal
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import httpx
import pandas as pd
import pytest
from sqlmodel import select

import latentfit
from latentfit.jobs.export import to_csv
from latentfit_api.cli import main, output, settings
from latentfit_api.service.datasets import Datasets
from latentfit_infra.accounts import LOCAL
from latentfit_infra.database import SQLITE_FILE
from latentfit_infra.ledger.jobs import WHOLE_JOB
from latentfit_infra.tables import Fit, Job, Task
from tests.support.lab import kill
from tests.support.studies import INPUTS, QUICK, assert_same, read_fits
from tests.support.waiting import until
from tests.support.warm import WarmLab

CLEAN = INPUTS / "clean.csv"
BRIEF = ["--restarts=0", "--effort=0.01", "--workers=1"]
pytestmark = pytest.mark.usefixtures("undrawn")


def succeeds(done):
    assert done.exit_code == 0, done.output
    return done


def test_fit_writes_every_file_and_a_second_run_refits_nothing(fresh_lab, invoke):
    lab = fresh_lab
    (lab.folder / "spec.json").write_text(
        '{"models": ["one-state", {"name": "n-state", "fixed": {"eta": 3}}]}'
    )
    flags = [CLEAN, "--spec=spec.json", "--restarts=1", "--effort=0.01", "--workers=1", "--out=out"]
    done = lab.run("fit", *flags, "--calibrate=2")
    assert "Provisional fits" in done.stderr and " left" in done.stderr
    assert len((done.stdout + done.stderr).splitlines()) <= output.MOST_LINES
    out = lab.folder / "out"
    written = {path.name for path in out.iterdir()}
    assert {"trajectories.csv", "comparison.csv", "calibration.csv", "report.html"} <= written
    models = json.loads((lab.folder / "spec.json").read_text())["models"]
    expected = latentfit.fit(CLEAN, models, restarts=1, effort=0.01, weigh_evidence=False)
    assert_same(read_fits(out / "fits.csv"), expected.fits)

    def count_tasks():
        """But for the planning of rounds, which is how a job finds what it can reuse."""
        with lab.database().read() as session:
            return len(session.exec(select(Task).where(Task.fit_number != WHOLE_JOB)).all())

    before = count_tasks()
    succeeds(invoke("fit", *flags, "--exclude", "7=fell asleep"))
    assert count_tasks() == before
    assert pd.read_csv(out / "comparison.csv")["n_participants"].tolist() == [1, 1]


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_fit_carries_on_to_the_same_result(plugins, lab, how):
    models = ["rescorla-wagner", "held"]
    command = ["fit", CLEAN, "--models", ",".join(models), *BRIEF, "--out=out"]
    database = lab.database()

    def first_fit_is_final():
        with database.read() as session:
            return session.exec(select(Fit).where(Fit.status == "final")).first()

    (plugins / "hold").touch()
    process = lab.start(*command)
    until(first_fit_is_final)
    os.killpg(process.pid, how)
    assert process.wait(60) == (130 if how == signal.SIGINT else -how)
    kill(process)
    (plugins / "hold").unlink()
    assert "Traceback" not in lab.log.read_text()

    lab.run(*command)
    expected = latentfit.fit(CLEAN, models, **QUICK).fits
    assert_same(read_fits(lab.folder / "out" / "fits.csv"), expected)
    with database.read() as session:
        assert session.get(Task, 1).attempt == 1


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        ([INPUTS / "likert.csv"], "--rating-scale"),
        ([INPUTS / "missing_code.csv"], "line 17"),
        ([INPUTS / "outcome_one_two.csv"], "--shock"),
        ([INPUTS / "repeated_trial.csv"], "'007'"),
        (["absent.csv"], "absent.csv"),
        ([CLEAN, "--models=two-state"], "two-state"),
        ([CLEAN, "--column=participant"], "ROLE=NAME"),
        ([CLEAN, "--rating-scale=5"], "rating_scale"),
        ([CLEAN, "--restarts=-1"], "restarts"),
        ([CLEAN, "--cross-validate=1"], "folds"),
        ([CLEAN, "--models=one-state", "--calibrate=9"], "two models"),
        ([CLEAN, "--result=bic_difference"], "--covariate"),
        ([CLEAN, "--spec", CLEAN], "not valid JSON"),
        ([CLEAN, "--server=example"], "http://"),
    ],
)
def test_bad_input_exits_with_2_and_names_the_cause(invoke, arguments, named):
    done = invoke("fit", *arguments, "--out=out")
    assert (done.exit_code, named in done.stderr) == (2, True), done.stderr


def test_a_mistyped_covariate_starts_no_job_and_relations_are_kept(lab, invoke):
    people = latentfit.simulate("reversal", "rescorla-wagner", participants=4)
    people.query("cue == 'reversal'").to_csv(lab.folder / "people.csv", index=False)
    flags = ["people.csv", "--models=constant,rescorla-wagner", *BRIEF, "--out=out"]
    flags.append("--covariate=true_rate_shock")
    refused = invoke("fit", *flags, "--result=bic_difference", "--covariate=true_rate")
    assert (refused.exit_code, "no 'true_rate'" in refused.stderr) == (2, True)
    with lab.database().read() as session:
        assert not session.exec(select(Job)).all()
    for result in ("bic_difference", "rescorla-wagner.rate_shock"):
        succeeds(invoke("fit", *flags, f"--result={result}"))
    kept = [pd.read_csv(lab.folder / f"out/relation_correlations{end}.csv") for end in ("_1", "")]
    assert [table["result"][0] for table in kept] == [
        "bic_difference (constant minus rescorla-wagner)",
        "rescorla-wagner.rate_shock",
    ]


def test_check_shows_the_trials_and_saves_how_they_were_read(invoke):
    folder = INPUTS / "layouts" / "file_per_phase"
    assert "--phase-order" in invoke("check", folder).stderr
    flags = [
        "--file-name={participant}_{phase}",
        "--phase-order=habituation,acquisition,extinction",
    ]
    done = invoke("check", folder, *flags, "--files=k02*", "--save-reading=reading.json")
    assert "The first trials of 'k02', of 16" in done.stdout and "Warning" not in done.stderr
    assert "acquisition CS+ 1 0.230 |##### | shock" in " ".join(done.stdout.split())
    done = invoke("check", folder, "--reading=reading.json", "--files=*.csv", "--out=plain.csv")
    reference = pd.read_csv(folder.parent / "reference.csv").eval("rating = rating / 100")
    assert pd.read_csv("plain.csv")[list(reference)].equals(reference)
    assert invoke("check", "plain.csv", "--out=plain.csv").exit_code == 2
    assert "has 12 fits" in invoke("fit", folder, "--reading=reading.json", "--dry-run").stderr


def test_a_dry_run_fits_nothing(invoke):
    done = invoke("recover", CLEAN, "--simulations=10", "--dry-run")
    assert (done.exit_code, "44 fits" in done.stderr) == (0, True)


def test_simulate_and_measure(invoke):
    simulate = ["--task=reversal", "--model=n-state", "--set=eta=2", "--participants=6"]
    assert invoke("simulate", *simulate, "--out=people.csv").exit_code == 0
    relate = ["--result=steepness", "--covariate=true_decay"]
    assert invoke("measures", "people.csv", *relate, "--out=out").exit_code == 0
    assert list(pd.read_csv("out/switches.csv"))[:7] == [
        "participant", "session", "cue", "first_trial", "new_state", "switch_point", "steepness",
    ]  # fmt: skip
    assert pd.read_csv("out/relation_correlations.csv")["n"].tolist() == [6, 6]


def test_accounts_and_listening_beyond_loopback(invoke):
    refused = invoke("serve", "--host=0.0.0.0")
    assert (refused.exit_code, "latentfit user add" in refused.stderr) == (2, True)
    assert invoke("user", "add", "ann").stdout.count("\n") == 1
    assert invoke("user", "add", "ann").exit_code == 2
    invoke("user", "token", "ann")
    invoke("user", "role", "ann", "admin")
    assert invoke("user", "list").stdout == "ann\tadmin\t2\n"
    invoke("user", "revoke", "ann")
    assert invoke("user", "list").stdout == "ann\tadmin\t0\n"


def only_job(lab):
    with lab.database().read() as session:
        return session.exec(select(Job.id)).one()


def test_a_backup_of_the_running_embedded_store_serves_the_same(lab, invoke, tmp_path):
    lab.serve("--workers=0")
    succeeds(invoke("fit", CLEAN, *BRIEF, "--out=out"))
    client, job_id = lab.client(), only_job(lab)
    lab.run("backup", "backup.sqlite3")
    with WarmLab(tmp_path / "restored") as restored:
        restored.settings["home"].mkdir()
        shutil.copy(lab.folder / "backup.sqlite3", restored.settings["home"] / SQLITE_FILE)
        restored.serve("--workers=0")
        assert restored.client().table(job_id).equals(client.table(job_id))


def test_a_fresh_server_draws_several_figures_at_once(fresh_lab, invoke):
    lab = fresh_lab
    succeeds(invoke("fit", CLEAN, *BRIEF, "--out=out"))
    # Python then logs each import, and none of ours may be left to the requests' threads.
    lab.environment["PYTHONPROFILEIMPORTTIME"] = "1"
    lab.serve("--workers=0")
    job = f"{lab.url}/api/v1/jobs/{only_job(lab)}"
    figures = ["parameters.svg", "bic_differences.pdf", "participant.svg?participant=7"]
    addresses = [f"{job}/report", *(f"{job}/figures/{name}" for name in figures)]
    with ThreadPoolExecutor() as pool:
        answers = list(pool.map(partial(httpx.get, timeout=120), addresses))
    assert [answer.status_code for answer in answers] == [200] * 4
    before, after = lab.log.read_text().split("Serving on")
    ours = re.compile(r"^import time:.* (latentfit\S*|matplotlib|numba)$", re.MULTILINE)
    assert {"matplotlib", "numba"} <= set(ours.findall(before))
    assert ours.findall(after) == []


def test_flags_win_over_a_spec_file_but_exclusions_add_up(tmp_path):
    spec = tmp_path / "spec.json"
    stated = {"models": [{"name": "n-state", "restarts": 9}], "exclude": {"7": "late"}, "seed": 3}
    spec.write_text(json.dumps(stated))
    arguments = [str(CLEAN), f"--spec={spec}", "--restarts=0", "--exclude=007=asleep"]
    job = settings.job("fit", main.commands["fit"].make_context("fit", arguments).params)
    assert (job.restarts_of(job.models[0]), job.seed, [*job.exclude]) == (0, 3, ["7", "007"])


def test_sample_gives_the_librarys_numbers_on_two_workers(lab, invoke):
    flags = ["--models=constant,rescorla-wagner", "--effort=0.05", "--workers=2", "--out=out"]
    done = succeeds(invoke("sample", CLEAN, *flags))
    assert "The evidence" in done.stdout
    expected = latentfit.sample(CLEAN, ["constant", "rescorla-wagner"], effort=0.05)
    for name in ("posterior", "evidence", "predictive_checks"):
        assert (lab.folder / "out" / f"{name}.csv").read_bytes() == to_csv(expected.table(name))
    assert {"draws.nc", "report.html"} <= {path.name for path in (lab.folder / "out").iterdir()}


def test_plan_with_no_file_and_from_a_pilot(lab, invoke):
    flags = ["--participants=20,40", "--pool=10", "--cohorts=100", "--effort=0.01", "--workers=1"]
    flags += ["--correlation=rate_shock=0.3", "--correlation=rate_shock=0.6", "--out=out"]
    done = succeeds(
        invoke("plan", "--task=reversal", "--trials=30,60", "--estimator=likelihood", *flags)
    )
    power = pd.read_csv(lab.folder / "out/power.csv")
    assert (len(power), set(power["trials"]), set(power["effect"])) == (8, {30, 60}, {0.3, 0.6})
    assert "Power was estimated" in (lab.folder / "out/preregistration.txt").read_text()
    assert "a correlation of r = 0.6" in done.stdout

    people = latentfit.simulate("reversal", "rescorla-wagner", participants=3, trials=40)
    people.to_csv(lab.folder / "pilot.csv", index=False)
    succeeds(invoke("plan", "pilot.csv", "--cues=reversal", "--people-from=fit", *flags))
    paragraph = (lab.folder / "out/preregistration.txt").read_text()
    assert "separate fits of 3 participants" in paragraph and "posterior means" in paragraph
    assert set(pd.read_csv(lab.folder / "out/power.csv")["design"]) == {"own schedules"}


def test_a_command_runs_a_job_again_that_a_page_has_outdated(lab, invoke):
    people = latentfit.simulate("reversal", "rescorla-wagner", participants=6)
    (lab.folder / "study.csv").write_bytes(to_csv(people.groupby("participant").head(30)))
    relate = ["--result=rescorla-wagner.rate_shock", "--covariate=true_rate_shock"]

    def people_related():
        succeeds(
            invoke("fit", "study.csv", "--models=rescorla-wagner", *relate, *BRIEF, "--out=out")
        )
        table = pd.read_csv(lab.folder / "out" / "relation_correlations.csv")
        assert "outdated" not in table
        return set(table["n"])

    assert people_related() == {6}
    datasets = Datasets(lab.database(), LOCAL)
    datasets.exclude(datasets.recent()[0].id, {"p001": "asleep"})
    assert people_related() == {5}
