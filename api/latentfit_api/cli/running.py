"""A command's jobs: upload, run each job, and write the results, here or on a server."""

import time
from collections.abc import Mapping
from contextlib import closing, nullcontext
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

from latentfit.data.errors import LatentfitError, SpecError
from latentfit.inference.request import digest
from latentfit.jobs.export import to_csv
from latentfit.jobs.spec import JobSpec
from latentfit.jobs.study_file import NAME as STUDY_FILE
from latentfit.jobs.study_file import Data, StudyFile, is_study_file
from latentfit.kinds.batch import MAIN, PILOT, Settings, checked_batch, run_batch
from latentfit.kinds.plan.pilot import from_folder, pilot_folder, pilot_kind
from latentfit.kinds.registry import get_kind, parse_spec
from latentfit.kinds.study.robustness import PROVISIONAL
from latentfit_api.cli import output, settings
from latentfit_api.cli.local import LocalStore
from latentfit_api.cli.operate import open_database
from latentfit_api.cli.options import MEASURING
from latentfit_api.client import Client
from latentfit_api.files import as_file
from latentfit_api.progress import duration, follow
from latentfit_api.views import DatasetView, JobView

LOOK_SECONDS = 3


def run_command(kind: str, file: Path | None, flags: settings.Flags) -> None:
    spec, follow_ups = settings.job(kind, flags), settings.follow_ups(flags)
    if relation := settings.relation(flags):
        follow_ups.append({"kind": "relation", **relation, **settings.given(flags, MEASURING)})
    if pilot := pilot_folder(spec, file):
        spec, file = from_folder(spec, pilot), None
        if flags["out"] and flags["out"].resolve() == pilot.resolve():
            raise SpecError("that would overwrite the pilot. Choose another folder.", field="out")
    if file is None and (spec.needs_data or follow_ups or pilot_kind(spec)):
        raise SpecError("give a FILE. Only a job on a built-in --task needs none.")

    design = {"schedule": True} if get_kind(spec.kind).capabilities.takes_schedule else {}
    with closing(_place(flags)) as place:
        ledger = Submitter(place)
        if file:
            ledger.upload(file, {**flags, **design})
        batch = checked_batch(spec, follow_ups, ledger.announce)
        if flags["dry_run"]:
            return
        folder = settings.output_folder(flags)
        done: dict[str, JobView] = {}
        try:
            for name, job in run_batch(batch, partial(ledger.run, folder)):
                done[name] = job
        except LatentfitError:
            if MAIN in done:
                place.save(done[MAIN].id, folder, follow_ups=ledger.reported_with_main(done))
            raise
        main, later = done[MAIN].id, ledger.reported_with_main(done)
        place.save(main, folder, follow_ups=later)
        output.show_summary(place.summary(main, follow_ups=later), folder / "report.html")
    if failed := sum(job.counts.failed for job in done.values()):
        raise LatentfitError(f"{failed} fits failed. Run the command again to retry them.")


def run_study(file: Path, flags: settings.Flags) -> None:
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
        ledger = Submitter(place)
        dataset = ledger.upload(data.file, flags)
        if flags["tie"] or flags["by"]:
            asked: Settings = spec.model_dump(mode="json") | {
                "tests": [],
                "contrasts": [],
                "formulas": {},
            }
            candidates = parse_spec(place.dry_run(dataset_id=dataset.id, **asked).spec).models
            spec = settings.varied(spec.model_copy(update={"models": candidates}), flags)
        spec = ledger.announce(spec)
        stated = StudyFile.of(spec, dataset.reading.stated, data)
        if flags["dry_run"] or folder is None:
            stated.save(folder := folder or Path())
            output.say(f"Nothing was fitted. The whole plan is in {folder / STUDY_FILE}.")
            return
        job = ledger.run(folder, spec.model_dump(mode="json"))
        place.save(job.id, folder, follow_ups=[])
        stated.save(folder)
        output.show_summary(place.summary(job.id, follow_ups=[]), folder / "report.html")


def _place(flags: settings.Flags) -> Client | LocalStore:
    server = flags["server"]
    return Client(server) if server else LocalStore(open_database(), flags["workers"])


class Submitter:
    """Takes a command's file and jobs to the ledger, and waits for them."""

    def __init__(self, place: Client | LocalStore) -> None:
        self.place = place
        self._software = [version("latentfit"), place.models()]
        self._dataset_id: str | None = None
        self._has_noted = False

    def upload(self, file: Path, flags: settings.Flags) -> DatasetView:
        options, covariates = settings.reading(flags), flags["covariates"]
        sent = [as_file(path, options.get("files", ())) for path in (file, covariates) if path]
        key = self._key([each.sha256 for each in sent], options)
        dataset = self.place.upload(file, covariates=covariates, idempotency_key=key, **options)
        output.show_reading(dataset.reading)
        self._dataset_id = dataset.id
        return dataset

    def announce(self, spec: JobSpec) -> JobSpec:
        """Says what a job will cost, and gives its complete settings."""
        dry = self.place.dry_run(dataset_id=self._dataset_id, **spec.model_dump(mode="json"))
        if not get_kind(spec.kind).capabilities.reads_variables:
            output.say(
                f"The {spec.kind} job has {dry.fits:,} fits: about {duration(dry.seconds)} "
                f"on {max(1, dry.workers)} workers, less if some are done already."
            )
        complete = parse_spec(dry.spec)
        if not self._has_noted:
            output.say(*(f"Note: {note}" for note in complete.unused_notes()))
            self._has_noted = True
        return complete

    def reported_with_main(self, done: Mapping[str, JobView]) -> list[str]:
        """The follow-ups' ids, oldest first. Earlier questions about the same results stay."""
        ids = []
        for job in (job for name, job in done.items() if name not in (PILOT, MAIN)):
            if get_kind(job.kind).capabilities.reads_variables:
                ids += [
                    other.id
                    for other in reversed(self.place.follow_ups(done[MAIN].id))
                    if other.kind == job.kind and other.id != job.id
                    if other.mine and other.status == "succeeded"
                ]
            ids.append(job.id)
        return ids

    def run(
        self,
        folder: Path,
        stated: Settings,
        followed: JobView | None = None,
        read: list[JobView] | None = None,
    ) -> JobView:
        body = stated | (
            {"fit_job_id": followed.id} if followed else {"dataset_id": self._dataset_id}
        )
        if read is not None:
            body["follow_ups"] = [job.id for job in read]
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
            if (
                now.kind == "fit"
                and now.counts.provisional
                and now.counts.pending == now.counts.later
            ):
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
