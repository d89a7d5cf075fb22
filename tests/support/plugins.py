"""Makes plug-ins visible through entry points, as installing their package would."""

import tomllib
from pathlib import Path

from latentfit.kinds.registry import all_kinds
from latentfit.models.registry import all_models
from latentfit.responses.registry import all_responses

EXAMPLE = Path(__file__).parents[2] / "examples" / "plugin"


def example_entry_points():
    project = tomllib.loads((EXAMPLE / "pyproject.toml").read_text())["project"]
    return project["entry-points"]["latentfit.models"]


def forget_registries():
    for registry in (all_models, all_responses, all_kinds):
        registry.cache_clear()


def declare(folder, models, **others):
    """Write a package's metadata into a folder that can go on the import path."""
    metadata = Path(folder) / "test_models-1.0.dist-info"
    metadata.mkdir(parents=True)
    (metadata / "METADATA").write_text("Metadata-Version: 2.1\nName: test-models\nVersion: 1.0\n")
    lines = []
    for group, entry_points in {"models": models, **others}.items():
        lines += [f"[latentfit.{group}]", *map(" = ".join, entry_points.items())]
    (metadata / "entry_points.txt").write_text("\n".join(lines))
    return folder
