"""Turns a command's flags into settings."""

import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import click
import pandas as pd

from latentfit.data.errors import SpecError
from latentfit.jobs.spec import JobSpec
from latentfit.jobs.study_file import StudyFile, is_study_file
from latentfit.kinds.registry import get_kind, parse_spec
from latentfit.models.registry import get_model
from latentfit.report.option_text import names
from latentfit.responses.registry import option_owners
from latentfit.simulation.cohort import Effects, per_person
from latentfit_api.cli.options import FOLLOW_UPS, READING
from latentfit_api.text_options import assignments, exclusions, parameter_values, read_options

Flags = Mapping[str, Any]
PLAIN = ("restarts", "effort", "seed", "response", "share")


def given(flags: Flags, keys: Iterable[str]) -> dict[str, Any]:
    return {key: flags[key] for key in keys if flags.get(key) is not None}


def _lists(flags: Flags, *keys: str) -> dict[str, list[str]]:
    return {key: found for key in keys if (found := names(flags.get(key, ())))}


def output_folder(flags: Flags) -> Path:
    """Made at once, so that a folder that cannot be written is not found out after the work."""
    folder: Path | None = flags["out"]
    if folder is None:
        raise click.UsageError("Missing option '--out'.")
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def reading(flags: Flags) -> dict[str, Any]:
    """As `read_trials` and `Client.upload` take them, but for the table of covariates itself."""
    saved = flags["reading"] and flags["reading"].read_bytes()
    if not saved and is_study_file(flags.get("spec")):
        saved = json.dumps(StudyFile.read(flags["spec"]).reading, default=str)
    options = read_options(saved, **given(flags, READING)).model_dump()
    return options | {"covariates_participant": flags["covariates_participant"]}


def selection(flags: Flags) -> dict[str, Any]:
    excluded = {"exclude": exclusions(flags["exclude"])} if flags.get("exclude") else {}
    return {**_lists(flags, "cues", "sessions"), **excluded}


def relation(flags: Flags) -> dict[str, Any]:
    if "covariate_transform" not in flags:  # Another command may have a --reference of its own.
        return {}
    asked = given(flags, ("result", "covariate", "grouping", "transform", "covariate_transform"))
    asked |= _lists(flags, "factors")
    if flags["reference"]:
        asked["reference"] = assignments(flags["reference"], "reference")
    if asked and not {"result", "covariate"} <= set(asked):
        raise click.UsageError("Give --result and --covariate together.")
    return asked


def follow_ups(flags: Flags) -> list[dict[str, Any]]:
    bodies = []
    for kind, settings in FOLLOW_UPS.items():
        stated, asks = given(flags, settings), next(iter(settings))
        if asks not in flags:
            continue
        if stated and asks not in stated:
            needy, needed = (name.replace("_", "-") for name in (next(iter(stated)), asks))
            raise click.UsageError(f"--{needy} needs --{needed}.")
        if stated:
            bodies.append({"kind": kind, **{settings[flag]: stated[flag] for flag in stated}})
    return bodies


def job(kind: str, flags: Flags) -> JobSpec:
    """The settings of --spec, overridden by the flags. A flag is named as its kind's setting is."""
    stated = _spec_file(flags["spec"]) if flags["spec"] else {}
    own = get_kind(kind).settings.own_fields()
    if stated.get("kind") in (None, "fit"):
        fits_alone = get_kind("fit").settings.own_fields().keys() - own
        stated = {k: v for k, v in stated.items() if k not in fits_alone} | {"kind": kind}
    flagged = given(flags, [*PLAIN, *option_owners(), *own])
    flagged |= selection(flags)
    flagged |= _lists(flags, "models", "participants", "join_sessions")
    if flags.get("no_search"):
        flagged["search"] = False
    if "models" in flagged and isinstance(stated.get("models"), list):
        # --models chooses among the file's models, and keeps what the file says of each.
        entries = (entry for entry in stated["models"] if isinstance(entry, dict))
        detailed = {str(entry.get("label") or entry.get("name")): entry for entry in entries}
        flagged["models"] = [detailed.get(name, name) for name in flagged["models"]]
    if "exclude" in flagged and isinstance(stated.get("exclude"), dict):
        flagged["exclude"] = stated["exclude"] | flagged["exclude"]
    merged = stated | flagged
    if "restarts" in flagged and isinstance(models := merged.get("models"), list):
        merged["models"] = [m | {"restarts": None} if isinstance(m, dict) else m for m in models]
    return varied(parse_spec(merged), flags)


def varied(spec: JobSpec, flags: Flags) -> JobSpec:
    tie, by = (assignments(flags[name], name) for name in ("tie", "by"))
    return _by_condition(_tied(spec, tie), by)


def _by_condition(spec: JobSpec, by: Mapping[str, str]) -> JobSpec:
    """Each applies to the models in which that parameter may differ."""
    if not by:
        return spec
    entries = []
    for entry in spec.models:
        may = {p.name for p in get_model(entry.name).parameters if p.by_condition}
        own = {name: column for name, column in by.items() if name in may}
        entries.append(entry.model_copy(update={"by": entry.by | own}))
    for name in sorted(set(by).difference(*(entry.by for entry in entries))):
        raise SpecError(f"in none of the models may {name!r} differ by condition.", field="by")
    return spec.model_copy(update={"models": entries})


def _tied(spec: JobSpec, tie: Mapping[str, str]) -> JobSpec:
    """Each tie applies to the models that have both parameters."""
    if not tie:
        return spec
    entries, unused = [], dict(tie)
    for entry in spec.models:
        known = {parameter.name for parameter in get_model(entry.name).parameters}
        own = {name: leader for name, leader in tie.items() if {name, leader} <= known}
        unused = {name: leader for name, leader in unused.items() if name not in own}
        entries.append(entry.model_copy(update={"tie": entry.tie | own}))
    for name, leader in unused.items():
        raise SpecError(f"none of the models has both {name!r} and {leader!r}.", field="tie")
    return spec.model_copy(update={"models": entries})


def simulation(flags: Flags) -> dict[str, Any]:
    """As `simulate` takes them. --set wins over the file of parameters."""
    plain = ("model", "participants", "seed", "response", "signal", "rescale", "autocorrelation")
    stated = given(flags, (*plain, "trials", "contingency", "experiment"))
    stated |= {name: assignments(flags[name], name) for name in (*Effects.model_fields, "by")}
    filed = _parameter_file(flags["parameters"]) if flags["parameters"] else {}
    return stated | {"parameters": filed | parameter_values(flags["values"], "set")}


def _parameter_file(path: Path) -> dict[str, Any]:
    try:
        return per_person(pd.read_csv(path, dtype=str, keep_default_na=False, index_col=False))
    except ValueError as error:
        raise SpecError(f"{path} is not a CSV table: {error}", field="parameters") from None


def _spec_file(path: Path) -> dict[str, Any]:
    if is_study_file(path):
        return StudyFile.read(path).settings
    try:
        stated = json.loads(path.read_bytes())
    except ValueError as error:
        raise SpecError(f"{path} is not valid JSON: {error}", field="spec") from None
    if isinstance(stated, list):
        return {"models": stated}
    if not isinstance(stated, dict):
        raise SpecError(f"{path} must hold a job's settings, or a list of models.", field="spec")
    # So that a job's body for the HTTP API serves here as it is.
    return {key: value for key, value in stated.items() if key != "dataset_id"}
