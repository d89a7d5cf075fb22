"""Routes for starting, following and stopping jobs."""

from fastapi import APIRouter, Response

from latentfit_api.bodies import JobRequest, Sharing
from latentfit_api.http.guards import API_PREFIX
from latentfit_api.routes.shared import IdempotencyKey, JobService, Limit, Offset
from latentfit_api.views import DryRun, JobView

router = APIRouter(prefix="/jobs", tags=["Jobs"])


@router.post("", status_code=202)
def submit_job(
    request: JobRequest,
    jobs: JobService,
    response: Response,
    idempotency_key: IdempotencyKey = None,
) -> JobView:
    """Start a job of any kind."""
    job = jobs.submit(request, idempotency_key)
    response.headers["Location"] = f"{API_PREFIX}/jobs/{job.id}"
    return job


@router.post("/dry-run")
def dry_run(request: JobRequest, jobs: JobService) -> DryRun:
    """Check a job, and tell its number of fits and likely time, without starting it."""
    return jobs.dry_run(request)


@router.get("")
def list_jobs(
    jobs: JobService,
    dataset_id: str | None = None,
    fit_job_id: str | None = None,
    offset: Offset = 0,
    limit: Limit = 100,
    withdrawn: bool = False,
) -> list[JobView]:
    """Your jobs and the lab's shared ones, newest first.

    `withdrawn` lists instead your jobs on datasets that are no longer shared with you.
    """
    return jobs.recent(
        offset, limit, dataset_id=dataset_id, fit_job_id=fit_job_id, withdrawn=withdrawn
    )


@router.get("/{job_id}")
def get_job(job_id: str, jobs: JobService) -> JobView:
    """A job's status, how much is done, the time left, and why it waits."""
    return jobs.get(job_id)


@router.post("/{job_id}/cancel")
def cancel_job(job_id: str, jobs: JobService) -> JobView:
    """Stop a job. Its finished fits stay. A job that has ended is left as it is."""
    return jobs.cancel(job_id)


@router.post("/{job_id}/retry", status_code=202)
def retry_job(job_id: str, jobs: JobService) -> JobView:
    """Run the failed fits again, or go on with a cancelled job."""
    return jobs.retry(job_id)


@router.post("/{job_id}/again", status_code=202)
def run_job_again(job_id: str, jobs: JobService) -> JobView:
    """Start an outdated job anew, on the scores and exclusions of now. The answer is the new job.

    If it rests on another outdated job, that one is started. Ask again once it has ended.
    """
    return jobs.again(job_id)


@router.patch("/{job_id}")
def share_job(job_id: str, sharing: Sharing, jobs: JobService) -> JobView:
    """Share a job with the lab, or withdraw it. It shows its dataset's ratings, not covariates."""
    return jobs.share(job_id, sharing.shared)


@router.delete("/{job_id}", status_code=204)
def delete_job(job_id: str, jobs: JobService) -> None:
    """Delete a job with its results. This cannot be undone."""
    jobs.delete(job_id)
