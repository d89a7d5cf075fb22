"""The contract of a job kind: what lets the queue run it, and every way in show it."""

import json
from typing import Any

import numpy as np
import pandas as pd

from latentfit import library
from latentfit.inference.packing import serialised
from latentfit.inference.request import carry_on
from latentfit.jobs.job_result import JobResult
from latentfit.jobs.kind import JobKind
from latentfit.kinds.registry import all_steps, get_kind, parse_spec
from latentfit.report.catalogue import offered
from latentfit.report.outdated import Outdated
from latentfit.result import FIT_TABLES, Result
from latentfit.simulation.people import simulate
from latentfit.testing.rules import contract_of, require


def check_kind(name: str, trials: Any = None, **settings: Any) -> Result:
    """Run a small job, and raise an AssertionError that says how its kind breaks the contract.

    Without `trials`, it runs on three simulated people. The result is there for further checks.
    """
    kind = get_kind(name)
    if trials is None:
        trials = simulate("reversal", "rescorla-wagner", participants=3).query("cue == 'reversal'")
    usual: dict[str, Any] = {
        "models": ["constant", "rescorla-wagner"],
        "restarts": 0,
        "effort": 0.05,
    }
    result = library.run(name, trials, **usual | settings)
    with contract_of("job kind"):
        require(kind.title and kind.purpose, "it needs a title and a purpose")
        stored = parse_spec(json.loads(json.dumps(result.spec.model_dump(mode="json"))))
        again = kind.complete_settings(stored, result.trials)
        require(again == result.spec, "complete settings must stay as they are")
        _check_rounds(kind, result)
        _check_tables(kind, result)
        _check_section(result)
    return result


def _check_rounds(kind: type[JobKind], result: JobResult) -> None:
    """As the queue runs them: each planned by a new instance, and each step anywhere."""
    rounds = result.load_rounds()
    for number, records in enumerate([*rounds, []]):
        job = kind(result.spec, result.trials)
        planned = list(job.next_round(rounds[:number]) if number else job.first_round())
        due = [each.step for each in planned if not each.step.obstacle]
        run = [record for record in records if record.status != "skipped"]
        require(all(r.status == "final" for r in run), f"no step may fail: {[r.note for r in run]}")
        same = [step.identity for step in due] == [record.identity for record in run]
        require(same, "a round must follow from the earlier ones alone")
        require(all(all_steps().get(s.name) is type(s) for s in due), "`steps` must list its steps")
        require(_is_json([each.tag for each in planned]), "tags must be JSON")
        if due:
            again, before = due[0].run(carry_on), run[0].load_output()
            require(serialised(again) == serialised(before), "a step must repeat exactly")


def _check_tables(kind: type[JobKind], result: JobResult) -> None:
    again = kind(result.spec, result.trials).conclude(result.load_rounds())
    require(bool(again) == result.spec.stores_tables, "it must conclude with a table")
    require(not {*again} & {*FIT_TABLES, *result.compared}, "its tables need names of their own")
    for name, table in result.stored.items():
        require(table.equals(again[name]), f"{name} must follow from the rounds alone")
        numbers = table.select_dtypes("number").to_numpy(float, na_value=np.nan)
        require(not np.isinf(numbers).any(), f"{name} is stored as JSON, which has no infinity")
        require(isinstance(table.index, pd.RangeIndex), f"{name} is stored without its index")


def _check_section(result: Result) -> None:
    part = result.reported_parts[0]
    section = part.section
    require(list(section.findings()) and list(section.methods()), "it needs findings and methods")
    require(list(part.shown()), "it must show a table")
    for layout, table in part.shown():
        require(layout.title and layout.written(table, 1).rows[0], f"{layout.name} needs columns")
    people = list(dict.fromkeys(record.participant for record in result.records))
    for drawing in (*offered(part), *(each for p in people[:1] for each in offered(part, p))):
        require(drawing.caption and drawing.draw().axes, f"{drawing.name} must draw something")
    for person in people[:1]:
        section = result.select(exclude={person: "a check"}).reported_parts[0].section
        kept = (t for t in section.tables.values() if "participant" in t and "reason" not in t)
        dropped = not any((table["participant"] == person).any() for table in kept)
        said = isinstance(section, Outdated) or person in " ".join(section.caveats())
        require(dropped or said, "an exclusion must reach its tables, or be a caveat")


def _is_json(content: Any) -> bool:
    try:
        json.dumps(content, allow_nan=False)
    except (TypeError, ValueError):
        return False
    return True
