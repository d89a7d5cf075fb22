"""Following a job from a terminal or a notebook."""

import sys
import time
from collections.abc import Callable

from tqdm import tqdm

from latentfit.data.errors import LatentfitError
from latentfit_api.views import JobView

POLL_SECONDS = 0.5
# A log gets a line at doubling intervals, not a bar that redraws itself.
LOG_SECONDS = 30
# Workers take a moment to start, which is not worth a message.
QUIET_WAIT_SECONDS = 30


def duration(seconds: float) -> str:
    """A rough time, in words."""
    if seconds < 90:
        return f"{max(1, round(seconds))} s"
    return f"{round(seconds / 60)} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"


def follow(
    poll: Callable[[], JobView],
    *,
    show: bool = True,
    each_time: Callable[[JobView], None] = lambda job: None,
    log: Callable[[str], None] = lambda line: print(line, file=sys.stderr, flush=True),
) -> JobView:
    """Poll until the job ends. It is an error unless the job succeeded."""
    redraws = sys.stderr.isatty() or "ipykernel" in sys.modules
    layout = "{percentage:3.0f}%|{bar:20}| {desc}"
    began = last_ran = time.monotonic()
    next_line, estimated = began + LOG_SECONDS, False
    with tqdm(total=1, bar_format=layout, leave=False, disable=not (show and redraws)) as bar:
        while True:
            job, now = poll(), time.monotonic()
            last_ran = last_ran if job.waiting else now
            text = _describe(job, explain=now - last_ran > QUIET_WAIT_SECONDS)
            bar.n = job.progress
            bar.set_description_str(text)
            if job.seconds_left is not None and not estimated:
                next_line, estimated = 0.0, True
            if show and not redraws and job.active and now > next_line:
                log(f"{job.progress:4.0%} {text}")
                next_line = now + max(LOG_SECONDS, now - began)
            if not job.active:
                break
            each_time(job)
            time.sleep(POLL_SECONDS)
    if job.status != "succeeded":
        raise LatentfitError(job.error or f"The job was {job.status}.")
    return job


def _describe(job: JobView, explain: bool) -> str:
    counts = job.counts
    parts = [f"{job.kind}: {counts.done:,} of {counts.total:,} fits done"]
    if counts.provisional:
        parts.append(f"{counts.provisional:,} provisional")
    if job.active and job.seconds_left is not None:
        parts.append(f"about {duration(job.seconds_left)} left")
    return ", ".join(parts) + (f". {job.waiting}" if explain and job.waiting else "")
