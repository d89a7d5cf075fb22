"""Simulating by the command line, the routes, the client and the pages."""

import pytest
from click.testing import CliRunner

import latentfit
from latentfit.jobs.export import to_csv
from latentfit_api import Client
from latentfit_api.cli import main
from tests.core.test_simulating import RW, SCHEDULE
from tests.support.browsing import browser

EFFECTS = {"correlation": {"rate_shock": 0.3}, "difference": {"rate_noshock": 0.5}}
INITIAL = {"initial": [0.1, 0.2, 0.3]}


@pytest.mark.parametrize("own", [False, True])
def test_every_way_in_simulates_the_same_people(site, tmp_path, own):
    shape = {} if own else {"trials": 40, "contingency": 80}
    table = latentfit.simulate(SCHEDULE if own else "reversal", RW, INITIAL, **shape, **EFFECTS)
    assert {"score", "group"} <= set(latentfit.read_trials(table).reading.covariates)

    design, people, out = (tmp_path / f"{name}.csv" for name in ("design", "people", "out"))
    design.write_bytes(to_csv(SCHEDULE))
    people.write_text("initial\n0.1\n0.2\n0.3\n")
    flags = [str(design)] if own else ["--task=reversal", "--trials=40", "--contingency=80"]
    flags += ["--correlation=rate_shock=0.3", "--difference=rate_noshock=0.5", f"--model={RW}"]
    done = CliRunner().invoke(main, ["simulate", *flags, f"--parameters={people}", f"--out={out}"])
    assert done.exit_code == 0, done.output
    assert out.read_bytes() == to_csv(table)

    visitor = site.visitor()
    task = visitor.upload(SCHEDULE, schedule=True) if own else "reversal"
    with Client("http://127.0.0.1") as client:
        client._http = visitor
        assert to_csv(client.simulate(task, RW, INITIAL, **shape, **EFFECTS)) == to_csv(table)

    ann = browser(site)
    address = f"/simulate?dataset_id={task}" if own else "/simulate"
    typed = {"correlation": "rate_shock = 0.3", "difference": "rate_noshock=0.5", "model": RW}
    typed |= {"parameters": "initial=0.1, 0.2, 0.3", **shape} | ({} if own else {"task": task})
    assert ann.post(address, data=typed).content == to_csv(table)
    refused = ann.post(address, data=typed | {"participants": 2})
    assert refused.status_code == 422 and "3 values, for 2 people" in refused.text


def test_a_schedule_is_recovered_from_its_page(site, undrawn):
    ann = browser(site)
    dataset = ann.post(ann.upload(to_csv(SCHEDULE)), data={"schedule": "true"}).url.path
    page = ann.see(dataset)
    assert "Fit models" not in page and f"{dataset}/new/recovery" in page
    chosen = {"model": RW, "cue": "A", "simulations": 3, "effort": 0.05, "mode": "quick"}
    job = ann.start(f"{dataset}/new/recovery", **chosen)
    site.work()
    assert ann.api(job)["status"] == "succeeded"
    assert "with a rating on every trial" in ann.get(f"/api/v1{job}/report").text


def test_a_simulated_table_is_kept_and_its_truth_drawn_against_the_fits(site):
    ann = browser(site)
    typed = {"task": "reversal", "trials": 30, "model": RW, "participants": 3, "keep": "yes"}
    dataset = ann.post(ann.post("/simulate", data=typed).url.path).url.path
    quick = {"model": RW, "cue": "reversal", "effort": 0.01, "mode": "quick"}
    job = ann.start(f"{dataset}/fit", **quick)
    site.work()
    assert "True and estimated values" in ann.see(job)
    assert "<svg" in ann.get(f"/api/v1{job}/figures/true_values.svg").text
