"""study.toml: everything that a study needs to be run again, as text."""

import os
import tomllib
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

import tomli_w
from pydantic import BaseModel, ConfigDict

from latentfit.data.errors import SpecError, parsed
from latentfit.data.read_options import ReadOptions
from latentfit.jobs.spec import JobSpec, Text

NAME = "study.toml"
HEADER = """\
# Run this study again with: latentfit study study.toml --out DIR
# Paths are relative to this file. If [data] names no file: latentfit study FILE --spec study.toml
# Unless `response` names one, the evidence chooses among `responses`.

"""


class Data(BaseModel):
    """A server keeps no paths, so its study files have none."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    file: Path | None = None
    covariates: Path | None = None
    covariates_participant: Text | None = None

    @classmethod
    def of(cls, file: Any, covariates: Any = None, covariates_participant: Any = None) -> Self:
        """Without the tables that were no files."""
        file, covariates = (
            Path(each).absolute() if isinstance(each, str | os.PathLike) else None
            for each in (file, covariates)
        )
        return cls(file=file, covariates=covariates, covariates_participant=covariates_participant)


class StudyFile(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    data: Data = Data()
    reading: dict[str, Any] = {}
    settings: dict[str, Any] = {}

    @classmethod
    def of(cls, spec: JobSpec, reading: ReadOptions, data: Data | None = None) -> Self:
        return cls(data=data or Data(), reading=reading.saved(), settings=settings_of(spec))

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            stated = tomllib.loads(path.read_text("utf-8-sig"))
        except (ValueError, RecursionError, OSError) as error:
            raise SpecError(f"{path} cannot be read as a study file: {error}") from None
        parts = {name: stated.pop(name, {}) for name in ("data", "reading")}
        found = parsed(cls, {**parts, "settings": stated})
        paths = {name: path.parent / value for name, value in found.data if isinstance(value, Path)}
        return found.model_copy(update={"data": found.data.model_copy(update=paths)})

    def text(self, folder: Path = Path()) -> bytes:
        """As it is to stand in this folder."""
        data = {
            name: _seen_from(folder, value) if isinstance(value, Path) else value
            for name, value in self.data
            if value is not None
        }
        content: Mapping[str, Any] = {**self.settings, "data": data, "reading": self.reading}
        return (HEADER + tomli_w.dumps(content)).encode()

    def save(self, folder: Path) -> None:
        (folder / NAME).write_bytes(self.text(folder))


def settings_of(spec: JobSpec) -> dict[str, Any]:
    settings = spec.model_dump(mode="json", exclude_none=True, exclude={"kind"})
    settings["models"] = [
        entry.model_dump(mode="json", exclude_defaults=True, exclude={"unused"})
        for entry in spec.models
    ]
    return settings


def is_study_file(source: object) -> bool:
    return isinstance(source, str | os.PathLike) and Path(source).suffix.lower() == ".toml"


def _seen_from(folder: Path, path: Path) -> str:
    with suppress(ValueError):  # No relative path leads to another of Windows' drives.
        return Path(os.path.relpath(path.resolve(), folder.resolve())).as_posix()
    return path.resolve().as_posix()
