"""A client for a latentfit server."""

import io
import os
import uuid
import zipfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import httpx
import pandas as pd
import tenacity
from pydantic import TypeAdapter

from latentfit.analysis.covariates import Relation
from latentfit.analysis.measures import Measures
from latentfit.data.errors import InputError, LatentfitError, Note, NotedProblem, Problem, parsed
from latentfit.data.read_options import ReadOptions
from latentfit.jobs.export import forget_steps, forget_tables
from latentfit.jobs.table_layout import Summary, WrittenTable
from latentfit.simulation.cohort import per_person
from latentfit.simulation.designs import TASKS
from latentfit_api.files import Source, as_file
from latentfit_api.progress import follow
from latentfit_api.text_options import as_fields
from latentfit_api.views import DatasetView, DryRun, JobView

BUSY = (429, 502, 503, 504)


class _UnavailableError(LatentfitError):
    """The server may answer in a moment."""


class Client:
    """Talks to a server, and rides out its restarts for up to `patience` seconds.

    The token is by default that of the environment variable LATENTFIT_TOKEN. Datasets and jobs
    are given by their ids. Selections are the keywords `cues`, `sessions` and `exclude`;
    `follow_ups` lists the jobs whose tables go with a fit's, in place of all of them.
    """

    def __init__(self, url: str, token: str | None = None, *, patience: float = 300) -> None:
        token = (token or os.environ.get("LATENTFIT_TOKEN", "")).strip()
        if not url.startswith(("http://", "https://")):
            raise InputError("it must start with http:// or https://.", field="server")
        if not (token.isascii() and token.isprintable()):
            raise InputError("it holds characters that no token has.", field="token")
        try:
            self._http = httpx.Client(
                base_url=f"{url.rstrip('/')}/api/v1",
                headers={"Authorization": f"Bearer {token}"} if token else {},
                timeout=httpx.Timeout(600, connect=10),
            )
        except httpx.InvalidURL as error:
            raise InputError(str(error), field="server") from None
        self._patience = patience
        self._has_answered = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._http.close()

    def models(self) -> list[dict[str, Any]]:
        """The server's models, with their parameters and versions."""
        return list(self._send("GET", "/models").json())

    def upload(
        self,
        table: Source,
        *,
        covariates: Source | None = None,
        covariates_participant: str | None = None,
        idempotency_key: str | None = None,
        **options: Any,
    ) -> DatasetView:
        """Upload a file, a folder or a DataFrame. The options are those of `read_trials`."""
        stated = parsed(ReadOptions, options)
        files = {"file": as_file(table, stated.files)}
        if covariates is not None:
            files["covariates"] = as_file(covariates)
        fields = as_fields(stated)
        if covariates_participant:
            fields["covariates_participant"] = [covariates_participant]
        answer = self._send("POST", "/datasets", idempotency_key, files=files, data=fields)
        return DatasetView.model_validate(answer.json())

    def simulate(
        self,
        task: str,
        model: str,
        parameters: Mapping[str, Any] | pd.DataFrame | None = None,
        **settings: Any,
    ) -> pd.DataFrame:
        """As the library's `simulate`. In place of a built-in task, give a dataset's id."""
        body = {"task" if task in TASKS else "dataset_id": task, "model": model, **settings}
        body["parameters"] = per_person({} if parameters is None else parameters)
        content = self._send("POST", "/simulations", json=body).content
        labels = dict.fromkeys(("participant", "session", "phase", "cue"), "str")
        return pd.read_csv(io.BytesIO(content), dtype=labels, keep_default_na=False, na_values=[""])

    def dry_run(self, dataset_id: str | None = None, **settings: Any) -> DryRun:
        body = {"dataset_id": dataset_id, **settings}
        return DryRun.model_validate(self._send("POST", "/jobs/dry-run", json=body).json())

    def submit(
        self, dataset_id: str | None = None, *, idempotency_key: str | None = None, **settings: Any
    ) -> JobView:
        """Start a job. The settings are those of `POST /jobs`."""
        body = {"dataset_id": dataset_id, **settings}
        return _job(self._send("POST", "/jobs", idempotency_key, json=body))

    def study(self, dataset_id: str, tests: Sequence[str] = (), **settings: Any) -> JobView:
        """Start a study of hypotheses such as "rate_noshock ~ arm:session"."""
        return self.submit(dataset_id, kind="study", tests=list(tests), **settings)

    def sample(
        self, dataset_id: str | None = None, models: Sequence[Any] | None = None, **settings: Any
    ) -> JobView:
        """Start a posterior job on a dataset, or on the fit that `fit_job_id` names."""
        return self.submit(dataset_id, kind="posterior", **_chosen(models), **settings)

    def population(
        self, dataset_id: str | None = None, models: Sequence[Any] | None = None, **settings: Any
    ) -> JobView:
        """Start a population job on a dataset, or on the fit that `fit_job_id` names."""
        return self.submit(dataset_id, kind="population", **_chosen(models), **settings)

    def membership(self, job_id: str, formula: str = "1", **settings: Any) -> JobView:
        """Start asking who follows which model, of a finished fit or posterior job."""
        return self.submit(kind="membership", fit_job_id=job_id, formula=formula, **settings)

    def plan(
        self, dataset_id: str | None = None, models: Sequence[Any] | None = None, **settings: Any
    ) -> JobView:
        """Start a plan: on a built-in task, a dataset's schedules, or the job `fit_job_id`."""
        return self.submit(dataset_id, kind="plan", **_chosen(models), **settings)

    def job(self, job_id: str) -> JobView:
        return _job(self._send("GET", f"/jobs/{job_id}"))

    def follow_ups(self, job_id: str) -> list[JobView]:
        """The jobs that follow a fit up, newest first."""
        answer = self._send("GET", "/jobs", params={"fit_job_id": job_id})
        return [JobView.model_validate(job) for job in answer.json()]

    def wait(self, job_id: str, *, progress: bool = True) -> JobView:
        """Wait until the job has succeeded. If it fails or is cancelled, that is an error."""
        return follow(lambda: self.job(job_id), show=progress)

    def cancel(self, job_id: str) -> JobView:
        return _job(self._send("POST", f"/jobs/{job_id}/cancel"))

    def retry(self, job_id: str) -> JobView:
        return _job(self._send("POST", f"/jobs/{job_id}/retry"))

    def again(self, job_id: str) -> JobView:
        """Start a job that is `outdated` anew. Gives the new job."""
        return _job(self._send("POST", f"/jobs/{job_id}/again"))

    def delete_dataset(self, dataset_id: str) -> None:
        """Delete a dataset with every job and result that came from it."""
        self._send("DELETE", f"/datasets/{dataset_id}")

    def table(self, job_id: str, name: str = "fits", **selection: Any) -> pd.DataFrame:
        """One of a job's tables, such as fits, comparison, trajectories or model_recovery."""
        answer = self._send("GET", f"/jobs/{job_id}/tables/{name}", params=_query(selection))
        return pd.DataFrame(answer.json())

    def summary(self, job_id: str, **selection: Any) -> Summary:
        """A job's `headline`, `caveats` and main `tables`, rounded for reading."""
        answer = self._send("GET", f"/jobs/{job_id}/summary", params=_query(selection)).json()
        return Summary(
            answer["headline"], answer["caveats"], [WrittenTable(**t) for t in answer["tables"]]
        )

    def save(
        self,
        job_id: str,
        folder: str | os.PathLike[str],
        **selection: Any,
    ) -> None:
        """Write every table and the report into a folder."""
        answer = self._send("GET", f"/jobs/{job_id}/results.zip", params=_query(selection))
        with zipfile.ZipFile(io.BytesIO(answer.content)) as archive:
            forget_tables(folder, archive.comment.decode().splitlines()[1:])
            forget_steps(folder, archive.namelist())
            archive.extractall(Path(folder))

    def measures(self, dataset_id: str, **settings: Any) -> Measures:
        """As `latentfit.measures`."""
        return Measures(*self._analysis(f"/datasets/{dataset_id}/measures", settings))

    def relate(self, job_id: str, result: str, covariate: str, **settings: Any) -> Relation:
        """As `latentfit.relate`."""
        asked = {"result": result, "covariate": covariate, **settings}
        asked["reference"] = [f"{k}={level}" for k, level in settings.get("reference", {}).items()]
        return Relation(*self._analysis(f"/jobs/{job_id}/relation", asked))

    def _analysis(
        self, path: str, settings: Mapping[str, Any]
    ) -> tuple[dict[str, pd.DataFrame], list[str]]:
        answer = self._send("GET", path, params=_query(settings)).json()
        tables = {name: pd.DataFrame(rows) for name, rows in answer["tables"].items()}
        return tables, answer["notes"]

    def _send(self, method: str, path: str, key: str | None = None, **parts: Any) -> httpx.Response:
        # One key for every attempt, so that a submission whose answer was lost is not doubled.
        headers = {"Idempotency-Key": key or uuid.uuid4().hex}
        # A server that has never answered is more likely a wrong address than a restart.
        patience = self._patience if self._has_answered else min(self._patience, 10)
        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception_type(_UnavailableError),
            wait=tenacity.wait_exponential(multiplier=0.25, max=5),
            stop=tenacity.stop_after_delay(patience),
            reraise=True,
        )
        return retrying(self._attempt, method, path, headers=headers, **parts)

    def _attempt(self, method: str, path: str, **parts: Any) -> httpx.Response:
        try:
            answer = self._http.request(method, path, **parts)
        except httpx.TransportError as error:
            raise _UnavailableError(f"{self._http.base_url} does not answer: {error}") from error
        self._has_answered = True
        if answer.is_success:
            return answer
        ours = answer.headers.get("content-type") == "application/problem+json"
        problem = answer.json() if ours else {}
        detail = problem.get("detail", f"{answer.url} answered with status {answer.status_code}.")
        if answer.status_code in BUSY:
            raise _UnavailableError(detail)
        if answer.is_client_error:
            raise InputError(_problems(problem) or detail)
        raise LatentfitError(detail)


def _problems(document: Mapping[str, Any]) -> list[Problem]:
    errors = document.get("errors", [])
    notes = TypeAdapter(list[Note]).validate_python(document.get("notes", []))
    if not notes:
        return [Problem(**entry) for entry in errors]
    return [NotedProblem(**entry, note=note) for entry, note in zip(errors, notes, strict=True)]


def _chosen(models: Sequence[Any] | None) -> dict[str, Any]:
    return {} if models is None else {"models": models}


def _job(answer: httpx.Response) -> JobView:
    return JobView.model_validate(answer.json())


def _query(settings: Mapping[str, Any]) -> dict[str, Any]:
    query = dict(settings)
    query["cue"], query["session"] = query.pop("cues", None), query.pop("sessions", None)
    if (follow_ups := query.pop("follow_ups", None)) is not None:
        query["follow_up"] = [*follow_ups] or [""]
    excluded = query.pop("exclude", None) or {}
    query["exclude"] = [f"{name}={why.replace('=', ':')}" for name, why in excluded.items()]
    return {name: value for name, value in query.items() if value is not None}
