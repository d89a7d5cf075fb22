"""The jobs of one call or command, and their order.

The library runs a batch in its own process, and a command on the ledger, here or on a server.
Each job is stored and reported by itself, unlike the jobs within a study (`jobs/named.py`).
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

from latentfit.jobs.contents import fit_variables
from latentfit.jobs.job_result import JobResult
from latentfit.jobs.spec import TAKEN_OVER, JobSpec
from latentfit.kinds.plan.pilot import pilot_job, pilot_kind
from latentfit.kinds.registry import follow_up, get_kind, parse_spec

PILOT, MAIN = "pilot", "main"
"""A follow-up is named for its kind."""

Settings = dict[str, Any]
Done = TypeVar("Done")


class Request(NamedTuple):
    settings: Settings
    """With its kind. A follow-up inherits the others."""
    follows: str | None = None
    reads: tuple[str, ...] | None = None
    """The follow-ups of the same job whose results it may use. None leaves that open."""


Batch = dict[str, Request]


def checked_batch(
    main: JobSpec, follow_ups: Sequence[Settings], check: Callable[[JobSpec], JobSpec]
) -> Batch:
    """`check` refuses a job or completes its settings. It sees every job before the first starts.

    A job that takes numbers from others is checked with stand-ins for them.
    """
    batch: Batch = {}
    if pilot := pilot_kind(main):
        checked = [check(main.model_copy(update={"people_from": "ranges"}))]
        leading = check(parse_spec(pilot_job(checked[0], pilot)))
        batch[PILOT] = Request(leading.model_dump(mode="json"))
    else:
        checked = [check(main)]
    batch[MAIN] = Request(main.model_dump(mode="json"), PILOT if pilot else None)
    for settings in follow_ups:
        kind = settings["kind"]
        if get_kind(kind).capabilities.reads_variables:
            check(follow_up(checked[0], kind, {**settings, TAKEN_OVER: _variable_names(checked)}))
            earlier = tuple(name for name, each in batch.items() if each.follows == MAIN)
            batch[kind] = Request(settings, MAIN, reads=earlier)
        else:
            checked.append(check(follow_up(main, kind, settings)))
            batch[kind] = Request(settings, MAIN)
    return batch


def run_batch(
    batch: Mapping[str, Request], run: Callable[[Settings, Done | None, list[Done] | None], Done]
) -> Iterator[tuple[str, Done]]:
    """Each job as it ends. `run` gets its settings, the job it follows, and those it reads."""
    done: dict[str, Done] = {}
    for name, request in batch.items():
        followed = done[request.follows] if request.follows else None
        read = None if request.reads is None else [done[each] for each in request.reads]
        done[name] = run(request.settings, followed, read)
        yield name, done[name]


def _variable_names(specs: Sequence[JobSpec]) -> list[dict[str, str]]:
    first, *_ = jobs = [JobResult(spec, (), {}, lambda: None, lambda _: []) for spec in specs]
    own = (each for job in jobs for each in get_kind(job.spec.kind).section(job, first).variables())
    return [{"name": each.name, "short": each.short} for each in (*fit_variables(first), *own)]
