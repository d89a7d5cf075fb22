"""Which workers may run which jobs."""

from collections.abc import Mapping
from typing import Any

from sqlalchemy import Boolean
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.compiler import SQLCompiler
from sqlalchemy.sql.functions import FunctionElement

from latentfit.inference.request import OLDEST_SOUND_PROCEDURE
from latentfit.jobs.spec import JobSpec
from latentfit.kinds.registry import all_kinds
from latentfit.models.registry import all_models
from latentfit.responses.registry import all_responses


def installed_versions(spec: JobSpec | None = None) -> dict[str, int]:
    """Of everything, or of what one job uses."""
    models, responses, kinds = all_models(), all_responses(), all_kinds()
    if spec:
        models = {entry.name: models[entry.name] for entry in spec.models}
        responses = {name: responses[name] for name in spec.response_names}
        kinds = {spec.kind: kinds[spec.kind]}
    return {
        "(fitting procedure)": OLDEST_SOUND_PROCEDURE,
        **{name: model.version for name, model in models.items()},
        **{f"({name} response)": response.version for name, response in responses.items()},
        **{f"({name} job)": kind.version for name, kind in kinds.items()},
    }


def can_run(offers: Mapping[str, int], requires: Mapping[str, int]) -> bool:
    return requires.items() <= offers.items()


class CanRun(FunctionElement[bool]):
    """`can_run` in SQL, for two JSON objects."""

    type = Boolean()
    inherit_cache = True


@compiles(CanRun, "postgresql")
def _postgresql_can_run(element: CanRun, compiler: SQLCompiler, **options: Any) -> str:
    offers, requires = (compiler.process(each, **options) for each in element.clauses)
    return f"(CAST({requires} AS JSONB) <@ CAST({offers} AS JSONB))"


@compiles(CanRun, "sqlite")
def _sqlite_can_run(element: CanRun, compiler: SQLCompiler, **options: Any) -> str:
    offers, requires = (
        f"SELECT key, value FROM json_each({compiler.process(each, **options)})"
        for each in element.clauses
    )
    return f"(NOT EXISTS ({requires} EXCEPT {offers}))"
