"""Runs a job's rounds in this process, or in a pool of them. The queue runs the same rounds."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from joblib import Parallel, delayed
from tqdm.auto import tqdm

from latentfit.data.errors import SpecError, describe_failure
from latentfit.inference.packing import pack, unpack
from latentfit.inference.records import Estimate, Record, Restart, Rounds
from latentfit.inference.request import carry_on
from latentfit.inference.step import FitStep, Step, unpack_step
from latentfit.jobs.fits import Planned
from latentfit.jobs.job_result import JobResult
from latentfit.jobs.kind import JobKind


class Runner:
    def __init__(self, workers: int = 1, progress: bool = False) -> None:
        if not isinstance(workers, int) or workers < 1:
            raise SpecError("must be at least 1.", field="workers")
        self.workers, self.progress = workers, progress
        self._known: dict[str, Record] = {}

    def remember(self, earlier: JobResult) -> None:
        """Its finished steps are not run again."""
        for job in (earlier, *earlier.follow_ups):
            finished = (r for records in job.load_rounds() for r in records if r.status == "final")
            self._known |= {record.identity: record for record in finished}

    def run(self, job: JobKind) -> Rounds:
        rounds = [self._round(job.first_round(), first_id=0)]
        while planned := list(job.next_round(rounds)):
            rounds.append(self._round(planned, first_id=sum(map(len, rounds))))
        return rounds

    def _round(self, planned: Sequence[Planned], first_id: int) -> list[Record]:
        steps = (each.step for each in planned if not each.step.obstacle)
        due = {step.identity: step for step in steps if step.identity not in self._known}
        calls = (delayed(_perform)(step.packed(), type(step)) for step in due.values())
        done: Iterable[dict[str, Any]] = Parallel(self.workers, return_as="generator")(calls)
        if self.progress and due:
            done = tqdm(done, total=len(due), unit="step")
        self._known |= {
            identity: Record(id=0, identity=identity, **outcome)
            for outcome, identity in zip(done, due, strict=True)
        }
        return [
            Record(id=number, status="skipped", note=each.step.obstacle, **each.labels())
            if each.step.obstacle
            else replace(self._known[each.step.identity], id=number, **each.labels())
            for number, each in enumerate(planned, first_id)
        ]


def _perform(packed: bytes, kind: type[Step]) -> dict[str, Any]:
    """Through the stored forms of its request and result, so that it sees what a worker sees."""
    try:
        output = unpack_step(packed, {kind.name: kind}).run(carry_on)
        outcome = {"status": "final", "load_output": partial(unpack, pack(output))}
    except Exception as error:
        return {"status": "failed", "note": describe_failure(error)}
    if kind is FitStep:
        estimate = Estimate.model_validate(output["estimate"])
        outcome |= {"estimate": estimate, "restarts_done": len(output["restarts"])}
    return outcome


def restarts_of(record: Record) -> list[Restart]:
    return [Restart.model_validate(run) for run in record.load_output().get("restarts", [])]
