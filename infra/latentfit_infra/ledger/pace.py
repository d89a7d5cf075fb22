"""How long work will take, learnt from the tasks that have finished.

A step states a rough cost for each kind of work in it. A pace is what a second of that cost
really takes here, with these machines and this much else to do.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Self

from sqlmodel import Session, col, select

from latentfit.inference.step import COMPILE_SECONDS, subject_of
from latentfit.jobs.fits import Workload
from latentfit_infra.tables import Job, JobState

# Short enough that a crash loses little, one fit spreads over many workers, and nobody waits.
TASK_SECONDS = 6
RECENT_JOBS = 100
# The newest so many seconds of a kind of work set its pace.
ENOUGH_SECONDS = 60
# What was expected counts as much as this many seconds of evidence.
SETTLING_SECONDS = 2
ANY, UNPLANNED, COMPILING = "(any)", "(unplanned)", "(compiling) "


class Pace:
    def __init__(self, known: Mapping[str, float]) -> None:
        self.known = dict(known)

    @classmethod
    def learn(cls, session: Session, kind: str, requires: Mapping[str, int]) -> Self:
        """From recent jobs, for a job of this kind."""
        recent = select(Job.kind, Job.requires, Job.timings).where(Job.cost_done > 0)
        newest = recent.order_by(col(Job.created_at).desc()).limit(RECENT_JOBS)
        totals: dict[str, list[float]] = defaultdict(lambda: [0.0, 0.0])
        for its_kind, versions, timings in session.exec(newest):
            if any(requires.get(name, version) != version for name, version in versions.items()):
                continue
            enough = {name for name, (_, seconds) in totals.items() if seconds >= ENOUGH_SECONDS}
            for work, (_, cost, seconds) in timings.items():
                for name in {work, ANY, UNPLANNED if its_kind == kind else ANY} - enough:
                    totals[name][0] += cost
                    totals[name][1] += seconds
        usual = _settled(totals[ANY][0], totals[ANY][1], expected=1)
        paces = {
            name: _settled(cost, spent, usual) for name, (cost, spent) in totals.items() if cost
        }
        return cls(paces | {ANY: usual})

    def of(self, work: str) -> float:
        return self.known.get(work, self.known.get(ANY, 1))

    def seconds(self, load: Workload) -> float:
        named = sum(cost * self.of(work) for work, cost in load.costs.items())
        return named + max(0, load.cpu_seconds - sum(load.costs.values())) * self.of(UNPLANNED)

    def compiling(self, works: Iterable[str]) -> dict[str, float]:
        """The seconds for each model that has not run here yet. Every worker spends them."""
        new = set(map(subject_of, works)) - set(map(subject_of, self.known))
        return {COMPILING + subject: COMPILE_SECONDS * self.of(ANY) for subject in new}

    def expected(self, whole: Workload, unplanned: Workload) -> dict[str, float]:
        """What a new job keeps, so that a poll reads no other."""
        later = self.seconds(unplanned) / unplanned.cpu_seconds if unplanned.cpu_seconds else 1
        return self.known | self.compiling(whole.costs) | {UNPLANNED: later}


def seconds_left(job: Job) -> tuple[float, float]:
    """Those that its workers share, and those that each of them still spends compiling."""
    before, timings = Pace(job.expected_pace), job.timings
    expected = {work: done * before.of(work) for work, (_, done, _) in timings.items()}
    drift = _settled(sum(expected.values()), sum(spent for *_, spent in timings.values()), 1)
    shared = job.cost_to_derive * before.of(UNPLANNED) * drift
    unnamed = job.cost_left
    for work, (cost, done, spent) in timings.items():
        shared += max(0, cost - done) * before.of(work) * _settled(expected[work], spent, drift)
        unnamed -= cost - done
    begun = {COMPILING + subject_of(work) for work, (_, done, _) in timings.items() if done}
    due = (
        s for name, s in before.known.items() if name.startswith(COMPILING) and name not in begun
    )
    return shared + max(0, unnamed) * before.of(ANY) * drift, sum(due)


def usable(workers: int, fits: int, seconds: float) -> float:
    """How many of these workers so much work can keep busy."""
    return max(1, min(workers, max(fits, seconds / TASK_SECONDS)))


def note(job: JobState, work: str, cost: float = 0, done: float = 0, seconds: float = 0) -> None:
    so_far = job.timings.get(work, [0, 0, 0])
    job.timings = {**job.timings, work: [so_far[0] + cost, so_far[1] + done, so_far[2] + seconds]}


def _settled(cost: float, seconds: float, expected: float) -> float:
    """Seconds per cost, which moves away from what was expected as the seconds add up."""
    return (seconds + SETTLING_SECONDS) / (cost + SETTLING_SECONDS / expected)
