"""Plans a large job on the spot, for someone who asks for its fits before a worker has."""

import time

from sqlmodel import col, select

from latentfit_infra.database import Database
from latentfit_infra.errors import ConflictError
from latentfit_infra.ledger import leases
from latentfit_infra.ledger.jobs import WHOLE_JOB
from latentfit_infra.ledger.versions import can_run, installed_versions
from latentfit_infra.tables import ACTIVE, Job, Task
from latentfit_worker.embedded import EMBEDDED
from latentfit_worker.runner import Runner

PAUSE_SECONDS = 0.5


def await_plan(database: Database, job_id: str) -> None:
    """Returns once the job's first round is listed, or the job has ended."""
    unplanned = (Job.id == job_id, Job.phase == "plan", col(Job.status).in_(ACTIVE))
    query = select(Task.id, Task.state, Job.requires).join(Job)
    while True:
        with database.read() as session:
            found = session.exec(query.where(*unplanned, Task.fit_number == WHOLE_JOB)).first()
        if found is None:
            return
        task_id, state, requires = found
        if state == "running":
            time.sleep(PAUSE_SECONDS)
            leases.expire(database)
        elif can_run(installed_versions(), requires):
            runner = Runner(Database(database.settings), EMBEDDED, only_job_id=job_id)
            try:
                runner.run(task_id)
            finally:
                runner.close()
        else:
            raise ConflictError("This job waits for a worker with the versions that it needs.")
