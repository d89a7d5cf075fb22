"""Makes plug-ins visible through entry points, as installing their package would."""

import tomllib
from pathlib import Path

EXAMPLE = Path(__file__).parents[2] / "examples" / "plugin"


def example_entry_points():
    project = tomllib.loads((EXAMPLE / "pyproject.toml").read_text())["project"]
    return project["entry-points"]["latentfit.models"]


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
