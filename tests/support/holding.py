"""The `latentfit` command, whose workers hold one finished task of each job while `hold` is on.

It is a step of the kind's own where there is one, and else a fit of its later rounds.
"""

import os
import time
from contextlib import suppress
from pathlib import Path

from latentfit.kinds.registry import get_kind, stored_spec
from latentfit_api.cli import main
from latentfit_infra.ledger.jobs import WHOLE_JOB
from latentfit_infra.tables import Job
from latentfit_worker import runner, steps

SWITCHES = Path(os.environ["TEST_SWITCHES"])


def perform_and_hold(database, task, checkpoint):
    store = steps.perform(database, task, checkpoint)
    with database.read() as session:
        job = session.get(Job, task.job_id)
    if job and is_typical(task, job):
        mark = SWITCHES / f"held-{job.id}"
        with suppress(FileExistsError):
            mark.symlink_to(str(task.id))
        while (SWITCHES / "hold").exists() and str(mark.readlink()) == str(task.id):
            checkpoint()
            time.sleep(0.1)
    return store


def is_typical(task, job):
    kind = get_kind(job.kind)
    if not stored_spec(job.spec).stores_tables:
        return task.fit_number != WHOLE_JOB
    if kind.steps and task.step == "run":
        return True
    if task.fit_number == WHOLE_JOB:  # Its settings may call for no step of its own.
        return task.step == "derive" and job.fits_to_derive == 0
    return not kind.steps and job.phase == "derived"


runner.perform = perform_and_hold

if __name__ == "__main__":
    main(prog_name="latentfit")
