"""The job kinds by name."""

from latentfit.data.selection import require_known
from latentfit.data.trials import Trials
from latentfit.jobs.calibration import Calibration
from latentfit.jobs.cross_validation import CrossValidation
from latentfit.jobs.kind import JobKind
from latentfit.jobs.recovery import Recovery
from latentfit.jobs.resolve import resolve
from latentfit.jobs.spec import JobSpec

KINDS: dict[str, type[JobKind]] = {
    "fit": JobKind,
    "recovery": Recovery,
    "calibration": Calibration,
    "cross-validation": CrossValidation,
}


def job_for(spec: JobSpec, trials: Trials | None) -> JobKind:
    """The job that these settings describe, once they have been checked."""
    people = trials.table["participant"].unique() if trials else ()
    require_known(spec.exclude, people, "exclude", "participant")
    return KINDS[spec.kind](resolve(spec, has_data=trials is not None), trials)
