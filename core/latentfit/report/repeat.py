"""What is needed to run a result's jobs again, and to tell that the input is the same."""

import hashlib
import json
import shlex
from collections import defaultdict
from dataclasses import dataclass

import numpy as np
import pandas as pd

from latentfit.data.trials import Trials
from latentfit.jobs.job_result import JobResult
from latentfit.jobs.kind import JobKind
from latentfit.jobs.spec import ModelSpec
from latentfit.kinds.registry import all_kinds
from latentfit.report.analysed import Analysed
from latentfit.report.option_text import FORMS, as_texts

LABELS = ("participant", "session", "phase", "cue", "state")
NUMBERS = ("trial", "outcome", "rating")


@dataclass(frozen=True)
class Repetition:
    kind: str
    seed: int
    file_name: str
    settings: str
    """JSON, to be saved under `file_name`."""
    command: str


def runs(result: Analysed) -> list[Repetition]:
    """The job, then the follow-ups whose tables are shown."""
    later = (part for part in result.parts if part.section.job is not result)
    return [
        _run(result, result, result.spec.kind),
        *(_run(part.section.job, result, f"follow-up-{part.name}") for part in later),
    ]


def _run(job: JobResult, whole: JobResult, name: str) -> Repetition:
    spec, chosen = job.spec.to_repeat(), whole.selection
    kind = all_kinds().get(spec.kind, JobKind)
    settings = spec.model_dump(mode="json", exclude_none=True)
    settings["models"] = [entry.model_dump(exclude_defaults=True) for entry in spec.models]
    # Stated even where it was left open, in case a later version has another default.
    settings["restarts"] = spec.restarts_of(ModelSpec(name=spec.models[0].name))
    # Where the selection changes the work itself, one that is made later is not the same.
    if not kind.capabilities.fixes_exclusions:
        settings |= chosen.model_dump(
            exclude={"sessions"} if spec.join_sessions else None, exclude_none=True
        )
    words = ["latentfit", kind.capabilities.command]
    if spec.stands_apart:
        words.append("DIR")
    elif whole.trials:
        words += ["FILE", *reading_flags(whole.trials)]
    words += ["--spec", f"{name}.json", "--out", name]
    lines = (
        f"  {json.dumps(key)}: {json.dumps(value, ensure_ascii=False)}"
        for key, value in settings.items()
    )
    text = "{\n" + ",\n".join(lines) + "\n}"
    return Repetition(spec.kind, spec.seed, f"{name}.json", text, shlex.join(words))


def reading_flags(trials: Trials) -> list[str]:
    """The command line's flags for reading the file as it was read."""
    # Joined by a sign, a value such as -99 cannot be taken for a flag.
    return [
        f"{FORMS[option].flag}={text}" if FORMS[option].shape else FORMS[option].flag
        for option, value in trials.reading.stated.saved().items()
        for text in as_texts(option, value)
    ]


def table_digest(trials: Trials) -> str:
    """SHA-256 of the trials as read: the same for any file, in any format, that gives them."""
    digest = hashlib.sha256(f"{trials.levels}\n".encode())
    for name in (*LABELS, *["context"] * ("context" in trials.table)):
        codes, labels = pd.factorize(trials.table[name])
        digest.update(json.dumps(list(labels)).encode() + codes.astype("<i8").tobytes())
    for name in (*NUMBERS, *["position"] * ("position" in trials.table)):
        # NaN and zero each have several spellings in bytes.
        values = np.nan_to_num(trials.table[name].to_numpy(float), nan=np.inf) + 0.0
        digest.update(values.astype("<f8").tobytes())
    return digest.hexdigest()


def software_used(result: JobResult) -> dict[str, list[str]]:
    """The versions that computed the fits to people's ratings. Reused fits may differ in them."""
    found = defaultdict(set)
    for job in (result, *result.follow_ups):
        for record in job.records:
            for name, version in record.estimate.versions.items() if record.estimate else ():
                found[f"model {record.model}" if name == "model" else name].add(version)
    return {name: sorted(found[name]) for name in sorted(found)}
