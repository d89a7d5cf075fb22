"""Named jobs that run within one job, where a later one may depend on an earlier one's tables.

Whoever directs them is run again before each round. It starts jobs and reads their tables,
until it comes to one that has not ended. So it keeps no state, and the library and the queue
run it alike.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property

import pandas as pd

from latentfit.data.trials import Trials
from latentfit.inference.packing import from_columns, to_columns
from latentfit.inference.records import Output, Record, Rounds
from latentfit.inference.request import Checkpoint
from latentfit.inference.step import Step
from latentfit.jobs.fits import Planned
from latentfit.jobs.job_result import JobResult
from latentfit.jobs.kind import JobKind
from latentfit.jobs.spec import JobSpec
from latentfit.jobs.table_layout import Tables

INTERIM = ""
"""In place of a job's name, for the director's own tables so far."""


class Waiting(Exception):  # noqa: N818
    """A job was asked for its tables before it had ended."""


class KeepTable(Step):
    """Stores a table among the rounds, so that a named job concludes only once."""

    name = "table"

    @property
    def seconds(self) -> float:
        return 0.01

    def run(self, checkpoint: Checkpoint) -> Output:
        return dict(self.request)


class NamedJob:
    make: Callable[[], JobKind]

    def __init__(self, name: str, records: list[Record]) -> None:
        self.name = name
        self._steps = [record for record in records if "round" in record.tag]
        self.kept = {record.tag["table"]: record for record in records if "table" in record.tag}
        self._tables: Tables = {}

    @cached_property
    def kind(self) -> JobKind:
        return self.make()

    @property
    def has_ended(self) -> bool:
        return bool(self.kept) and all(each.status == "final" for each in self.kept.values())

    @property
    def rounds(self) -> Rounds:
        """As the job would have had them alone."""
        count = 1 + max((record.tag["round"] for record in self._steps), default=-1)
        rounds: list[list[Record]] = [[] for _ in range(count)]
        for number, record in enumerate(self._steps):
            rounds[record.tag["round"]].append(replace(record, id=number, tag=record.tag["own"]))
        return rounds

    def table(self, name: str) -> pd.DataFrame:
        if name not in self._tables:
            if not self.has_ended and self.name != INTERIM:
                raise Waiting
            self._tables[name] = from_columns(self.kept[name].load_output()["columns"])
        return self._tables[name]

    def result(self, spec: JobSpec, load_trials: Callable[[], Trials | None]) -> JobResult:
        if not self.has_ended:
            raise Waiting
        rounds, tables = self.rounds, {name: self.table(name) for name in self.kept}
        return JobResult(
            spec, rounds[0], tables, load_trials, lambda _: [], load_rounds=lambda: rounds
        )

    @cached_property
    def next_round(self) -> list[Planned]:
        """Its next steps, or else those that keep its tables."""
        if self.has_ended:
            return []
        rounds = self.rounds
        planned = list(self.kind.next_round(rounds) if rounds else self.kind.first_round())
        if not (rounds or planned):
            rounds = [[]]
            planned = list(self.kind.next_round(rounds))
        if not planned:
            return list(self.keeping(self.kind.conclude(rounds)))
        place = {"job": self.name, "round": len(rounds)}
        return [replace(each, tag=place | {"own": each.tag}) for each in planned]

    def keeping(self, tables: Tables) -> Iterator[Planned]:
        for name, table in tables.items():
            if name not in self.kept or self.kept[name].status != "final":
                step = KeepTable(request={"columns": to_columns(table)})
                yield Planned(tag={"job": self.name, "table": name, "rows": len(table)}, step=step)


class NamedJobs:
    def __init__(self, rounds: Rounds) -> None:
        self._records = defaultdict[str, list[Record]](list)
        for record in (record for records in rounds for record in records):
            self._records[record.tag["job"]].append(record)
        self.started: dict[str, NamedJob] = {}

    def __getitem__(self, name: str) -> NamedJob:
        return self.started.get(name) or NamedJob(name, self._records[name])

    def start(self, name: str, make: Callable[[], JobKind]) -> NamedJob:
        """Its kind must conclude with a table. Jobs that are started together run side by side."""
        job = self.started[name] = self[name]
        job.make = make
        return job

    def next_round(self, interim: Tables) -> Iterator[Planned]:
        """`interim` can then be read while the jobs run. A name keeps its first table."""
        running = [job for job in self.started.values() if not job.has_ended]
        if running:
            yield from self[INTERIM].keeping(interim)
        for job in running:
            yield from job.next_round

    def interim_tables(self) -> Tables:
        own = self[INTERIM]
        return {name: own.table(name) for name, each in own.kept.items() if each.status == "final"}

    def statuses(self, prefix: str) -> Counter[str]:
        """Of the steps of the jobs whose names begin so."""
        lists = (own for name, own in self._records.items() if name.startswith(prefix))
        return Counter(record.status for own in lists for record in own)
