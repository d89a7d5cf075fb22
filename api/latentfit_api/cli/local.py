"""The client's part in a command, played against this machine's own store."""

import os
from collections.abc import Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import pandas as pd

from latentfit.data.errors import parsed
from latentfit.data.read_options import ReadOptions
from latentfit.jobs.table_layout import Summary
from latentfit.report.findings import summary
from latentfit_api.bodies import JobRequest
from latentfit_api.files import as_file
from latentfit_api.service.datasets import Datasets
from latentfit_api.service.jobs import Jobs
from latentfit_api.service.results import Results
from latentfit_api.views import DatasetView, DryRun, JobView
from latentfit_infra.accounts import LOCAL
from latentfit_infra.database import Database
from latentfit_infra.ledger.pace import usable
from latentfit_infra.ledger.versions import installed_versions
from latentfit_worker.launch import core_count, keep_work_moving

# A new worker loads its libraries and kernels.
START_SECONDS = 5


class LocalStore:
    def __init__(self, database: Database, workers: int | None) -> None:
        self.database, self.workers = database, workers or core_count()
        self._jobs, self._results = Jobs(database, LOCAL), Results(database, LOCAL)
        self.job, self.retry = self._jobs.get, self._jobs.retry

    def close(self) -> None:
        self.database.close()

    def models(self) -> dict[str, int]:
        return installed_versions()

    def working_on(self, job: JobView) -> AbstractContextManager[object]:
        return keep_work_moving(self.database, self.workers, job.id)

    def upload(
        self,
        table: Path,
        *,
        covariates: Path | None,
        covariates_participant: str | None,
        idempotency_key: str,
        **options: Any,
    ) -> DatasetView:
        return Datasets(self.database, LOCAL).upload(
            as_file(table, options.get("files", ())),
            ReadOptions(**options),
            covariates=as_file(covariates) if covariates else None,
            covariates_participant=covariates_participant,
            key=idempotency_key,
        )

    def dry_run(self, **body: Any) -> DryRun:
        dry = self._jobs.dry_run(parsed(JobRequest, body))
        if self.database.settings.broker_url is None:
            working = dry.cpu_seconds / usable(self.workers, dry.fits, dry.cpu_seconds)
            dry.workers, dry.seconds = self.workers, START_SECONDS + dry.compile_seconds + working
        return dry

    def submit(self, *, idempotency_key: str, **body: Any) -> JobView:
        return self._jobs.submit(parsed(JobRequest, body), idempotency_key)

    def again(self, job_id: str) -> JobView:
        return self._jobs.again(job_id)

    def table(self, job_id: str, name: str) -> pd.DataFrame:
        return self._results.result(job_id, follow_up_ids=[]).table(name)

    def summary(self, job_id: str, *, follow_ups: Sequence[str]) -> Summary:
        return summary(self._results.result(job_id, follow_up_ids=follow_ups))

    def save(self, job_id: str, folder: os.PathLike[str], *, follow_ups: Sequence[str]) -> None:
        self._results.result(job_id, follow_up_ids=follow_ups).save(folder)

    def follow_ups(self, job_id: str) -> list[JobView]:
        return self._jobs.recent(fit_job_id=job_id)
