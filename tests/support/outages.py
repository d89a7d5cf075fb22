"""A job of short tasks through Redis outages.

As a command it is `latentfit` with the acknowledgements that stall a worker in such an outage.
"""

from latentfit_api.cli import main
from latentfit_api.service.operations import list_workers
from latentfit_worker.celery_app import TRANSPORT
from tests.support.waiting import until

SHORT_TASKS = {"models": ["constant", "rescorla-wagner"], "restarts": 0, "effort": 0.05}


def run_through_outages(client, database, broker, table, kills):
    """Each kill strikes a job under way, and lasts until its tasks have ended. Returns its id."""
    job_id = client.submit(client.upload(table).id, **SHORT_TASKS).id
    for _ in range(kills):
        before = client.job(job_id).counts.done
        until(lambda done=before: client.job(job_id).counts.done > done + 1, pause=0.02)
        with broker.outage():
            until(lambda: not any(worker.busy for worker in list_workers(database)))
            assert client.job(job_id).active
    until(lambda: not client.job(job_id).active, seconds=600, pause=0.4)
    return job_id


if __name__ == "__main__":
    TRANSPORT["ack_emulation"] = True
    main(prog_name="latentfit")
