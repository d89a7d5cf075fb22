"""A command's jobs: upload, run each job, and write the results, here or on a server."""

import time
from contextlib import closing, nullcontext
from importlib.metadata import version
from pathlib import Path
from typing import Any

from latentfit.data.errors import LatentfitError, SpecError
from latentfit.inference.request import digest
from latentfit.jobs.export import to_csv
from latentfit.jobs.job_result import JobResult
from latentfit.jobs.spec import TAKEN_OVER, JobSpec
from latentfit.jobs.study_file import NAME as STUDY_FILE
from latentfit.jobs.study_file import Data, StudyFile, is_study_file
from latentfit.jobs.variables import fit_variables
from latentfit.kinds.plan.pilot import pilot_job, pilot_kind
from latentfit.kinds.registry import follow_up, get_kind, parse_spec
from latentfit.kinds.study.robustness import PROVISIONAL
from latentfit_api.cli import output, settings
from latentfit_api.cli.local import LocalStore
from latentfit_api.cli.operate import open_database
from latentfit_api.cli.options import MEASURING
from latentfit_api.client import Client
from latentfit_api.files import as_file
from latentfit_api.progress import duration, follow
from latentfit_api.views import DatasetView, JobView

Body = dict[str, Any]
LOOK_SECONDS = 3


def run_study(kind: str, file: Path | None, flags: settings.Flags) -> None:
    spec, follow_ups = settings.job(kind, flags), settings.follow_ups(flags)
    relation = settings.relation(flags)
    pilot = pilot_kind(spec)
    if file is None and (spec.needs_data or follow_ups or relation or pilot):
        raise SpecError("give a FILE. Only a job on a built-in --task needs none.")

    design = {"schedule": True} if get_kind(spec.kind).capabilities.takes_schedule else {}
    with closing(_place(flags)) as place:
        study = Study(place)
        dataset_id = study.upload(file, {**flags, **design}).id if file else None
        # Every job is checked before the first one starts.
        planned = [spec, *(follow_up(spec, body["kind"], body) for body in follow_ups)]
        if pilot:
            planned[0] = spec.model_copy(update={"people_from": "ranges"})
        settled = [study.announce(dataset_id, each) for each in planned]
        output.say(*(f"Note: {note}" for note in settled[0].unused_notes()))
        leading = (
            study.announce(dataset_id, parse_spec(pilot_job(settled[0], pilot))) if pilot else None
        )
        if relation:
            relation |= settings.given(flags, MEASURING)
            study.check_relation(dataset_id, settled, relation)
        if flags["dry_run"]:
            return
        folder = settings.output_folder(flags)
        source = {"dataset_id": dataset_id}
        if leading:
            source["fit_job_id"] = study.run(leading.model_dump(mode="json") | source, folder).id
        first = study.run(spec.model_dump(mode="json") | source, folder)
        later = [study.run({**body, "fit_job_id": first.id}, folder) for body in follow_ups]
        later_ids = [job.id for job in later]
        try:
            if relation:
                later_ids += study.relate(first.id, later_ids, relation, folder)
        finally:
            place.save(first.id, folder, follow_ups=later_ids)
        output.show_summary(place.summary(first.id, follow_ups=later_ids), folder / "report.html")
    if failed := sum(job.counts.failed for job in (first, *later)):
        raise LatentfitError(f"{failed} fits failed. Run the command again to retry them.")


def run_whole_study(file: Path, flags: settings.Flags) -> None:
    if is_study_file(file):
        if flags["spec"]:
            raise SpecError("a study file already holds the settings.", field="spec")
        flags = {**flags, "spec": file}
    filed = StudyFile.read(flags["spec"]).data if is_study_file(flags["spec"]) else Data()
    given = settings.given(flags, Data.model_fields) | (
        {} if is_study_file(file) else {"file": file}
    )
    data = filed.model_copy(update=given)
    if data.file is None:
        raise SpecError(f"{file} names no file of trials. Run: latentfit study FILE --spec {file}")
    flags = {**flags, **data.model_dump()}
    # Ties and conditions apply to the candidates, which the table may have yet to settle.
    spec = settings.job("study", {**flags, "tie": (), "by": ()})
    folder = None if flags["dry_run"] and not flags["out"] else settings.output_folder(flags)

    with closing(_place(flags)) as place:
        study = Study(place)
        dataset = study.upload(data.file, flags)
        if flags["tie"] or flags["by"]:
            asked = spec.model_dump(mode="json") | {"tests": [], "contrasts": [], "formulas": {}}
            candidates = parse_spec(place.dry_run(dataset_id=dataset.id, **asked).spec).models
            spec = settings.varied(spec.model_copy(update={"models": candidates}), flags)
        spec = study.announce(dataset.id, spec)
        stated = StudyFile.of(spec, dataset.reading.stated, data)
        if flags["dry_run"] or folder is None:
            stated.save(folder := folder or Path())
            output.say(f"Nothing was fitted. The whole plan is in {folder / STUDY_FILE}.")
            return
        job = study.run(spec.model_dump(mode="json") | {"dataset_id": dataset.id}, folder)
        place.save(job.id, folder, follow_ups=[])
        stated.save(folder)
        output.show_summary(place.summary(job.id, follow_ups=[]), folder / "report.html")


def _place(flags: settings.Flags) -> Client | LocalStore:
    server = flags["server"]
    return Client(server) if server else LocalStore(open_database(), flags["workers"])


class Study:
    def __init__(self, place: Client | LocalStore) -> None:
        self.place = place
        self._software = [version("latentfit"), place.models()]

    def upload(self, file: Path, flags: settings.Flags) -> DatasetView:
        options, covariates = settings.reading(flags), flags["covariates"]
        sent = [as_file(path, options.get("files", ())) for path in (file, covariates) if path]
        key = self._key([each.sha256 for each in sent], options)
        dataset = self.place.upload(file, covariates=covariates, idempotency_key=key, **options)
        output.show_reading(dataset.reading)
        return dataset

    def announce(self, dataset_id: str | None, spec: JobSpec) -> JobSpec:
        dry = self.place.dry_run(dataset_id=dataset_id, **spec.model_dump(mode="json"))
        output.say(
            f"The {spec.kind} job has {dry.fits:,} fits: about {duration(dry.seconds)} "
            f"on {max(1, dry.workers)} workers, less if some are done already."
        )
        return parse_spec(dry.spec)

    def check_relation(self, dataset_id: str | None, jobs: list[JobSpec], relation: Body) -> None:
        first, *_ = unrun = [JobResult.before_any_work(spec) for spec in jobs]
        own = (v for job in unrun for v in get_kind(job.spec.kind).section(job, first).variables())
        names = [{"name": v.name, "short": v.short} for v in (*fit_variables(first), *own)]
        stated = {**relation, TAKEN_OVER: names}
        spec = follow_up(jobs[0], "relation", stated)
        self.place.dry_run(dataset_id=dataset_id, **spec.model_dump(mode="json"))

    def relate(self, fit_id: str, follow_ups: list[str], relation: Body, folder: Path) -> list[str]:
        """The ids of this fit's relations. The one that is asked for comes last, as the latest."""
        body = {**relation, "kind": "relation", "fit_job_id": fit_id, "follow_ups": [*follow_ups]}
        asked = self.run(body, folder)
        kept = (job for job in reversed(self.place.follow_ups(fit_id)) if job.kind == "relation")
        earlier = (job.id for job in kept if job.mine and job.status == "succeeded")
        return [*(job_id for job_id in earlier if job_id != asked.id), asked.id]

    def run(self, body: Body, folder: Path) -> JobView:
        job = self.place.submit(idempotency_key=self._key(body), **body)
        if job.outdated:  # The dataset's scores or exclusions have been changed on its page.
            job = self.place.again(job.id)
        if job.status in ("failed", "cancelled") or job.counts.failed:
            job = self.place.retry(job.id)
        shown, next_look = False, time.monotonic() + LOOK_SECONDS

        def show_provisional(now: JobView) -> None:
            nonlocal shown, next_look
            if shown:
                return
            if now.kind == "fit" and now.counts.provisional and not now.counts.pending:
                shown, fits = True, self.place.table(now.id, "fits")
                (folder / "fits.csv").write_bytes(to_csv(fits))
                output.say(f"Provisional fits, before the restarts, are in {folder / 'fits.csv'}.")
            elif now.spec.get("tests") and now.kind == "study" and time.monotonic() > next_look:
                began = time.monotonic()
                first = self.place.summary(now.id, follow_ups=[]).headline[0]
                if shown := first.lower().startswith(PROVISIONAL):
                    output.say(first)
                # Looking must not take the time that a large study's steps need.
                next_look = time.monotonic() + max(LOOK_SECONDS, 30 * (time.monotonic() - began))

        place = self.place
        with (
            place.working_on(job) if isinstance(place, LocalStore) and job.active else nullcontext()
        ):
            return follow(
                lambda: place.job(job.id), each_time=show_provisional, log=output.log_progress
            )

    def _key(self, *content: Any) -> str:
        """The same command gives the same key, and so finds what an interrupted run began."""
        return digest([self._software, *content])
