"""Sharing and tying, stated once for all of a job's models."""

from collections.abc import Mapping
from typing import Literal

from latentfit.data.errors import SpecError
from latentfit.jobs.spec import JobSpec
from latentfit.models.registry import get_model


def varied(spec: JobSpec, share: Literal["cues"] | None, tie: Mapping[str, str]) -> JobSpec:
    """Each applies to the models that it can apply to."""
    if not (share or tie):
        return spec
    entries, unused = [], dict(tie)
    for entry in spec.models:
        model = get_model(entry.name)
        names = {parameter.name for parameter in model.parameters}
        own = {name: leader for name, leader in tie.items() if {name, leader} <= names}
        unused = {name: leader for name, leader in unused.items() if name not in own}
        shared = share if share and model.scope == "cue" else entry.share
        entries.append(entry.model_copy(update={"share": shared, "tie": entry.tie | own}))
    for name, leader in unused.items():
        raise SpecError(f"none of the models has both {name!r} and {leader!r}.", field="tie")
    return spec.model_copy(update={"models": entries})
