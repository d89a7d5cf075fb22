"""What a user may state about a file, and how large a file may be."""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, field_validator

from latentfit.data.patterns import Pattern

ROLES = ("participant", "session", "phase", "cue", "trial", "state", "outcome", "rating")
WIDE_FIELDS = ("cue", "trial", "phase", "session")
FILE_NAME_FIELDS = ("participant", "session", "phase")

Code = Annotated[str, BeforeValidator(lambda code: str(code) if isinstance(code, bool) else code)]
Codes = Annotated[
    list[Code], BeforeValidator(lambda codes: [codes] if isinstance(codes, str | int) else codes)
]


def _unless_default(default: Any, description: str) -> Any:
    """Left out of JSON at its default, since clients of 0.1.0 refuse options they do not know."""
    return Field(default, description=description, exclude_if=lambda value: value == default)


class ReadOptions(BaseModel):
    """What cannot be told from the file itself."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, coerce_numbers_to_str=True, str_max_length=100_000
    )

    columns: dict[str, str] = Field(
        {},
        description=(
            f"The file's column for each role that is not recognised: {', '.join(ROLES)}. "
            "An empty name leaves the role without a column."
        ),
    )
    rating_scale: tuple[float, float] | Literal["amplitude"] | None = Field(
        None,
        description="The answers for 'surely not' and 'surely'. Not needed for 0..1 and 0..100. "
        "`amplitude` is for a measure with no scale, such as skin conductance.",
    )
    missing: list[str] = Field(
        [], description="Codes that mean 'no value', besides empty cells, NA, NaN and the like."
    )
    shock: Code | None = Field(
        None,
        description="The outcome code that means the shock, or 'filled' if any value does.",
    )
    phase_order: list[str] | None = Field(
        None, description="Every phase, first to last. Null takes them as they first appear."
    )
    file_order: bool = Field(
        False, description="The rows stand in their true order, also across cues."
    )
    sheet: str | None = Field(
        None, description="The sheet, or the R or MATLAB variable, that holds the trials."
    )
    keep: dict[str, Codes] = _unless_default(
        {}, "Only rows with one of these values, in each of these columns, are trials."
    )
    recode: dict[str, dict[Code, Code]] = _unless_default(
        {}, "For each role, values to replace before they are read."
    )
    wide: dict[str, str] = _unless_default(
        {}, "For each role, the pattern of its columns, such as exp_{cue}_{trial}."
    )
    file_name: str | None = _unless_default(
        None, "Roles from a file's path without its extension, such as {participant}_{phase}."
    )
    files: Codes = _unless_default([], "Which files of a folder or zip to read, such as *.csv.")
    outcome_row: Literal["same", "next"] = _unless_default(
        "same", "With 'next', a rating's outcome stands on a later row, before the next rating."
    )
    empty_outcome: Literal["probe", "no-shock"] = _unless_default(
        "probe", "What an empty outcome means, and a file without that column."
    )
    phases: dict[str, tuple[int, int]] = _unless_default({}, "Each phase's first and last trial.")
    covariates_missing: Codes = _unless_default(
        [], "Codes that mean 'no score'. With 'none', every number is a score."
    )

    def saved(self) -> dict[str, Any]:
        """The options that differ from their defaults, as they are saved."""
        return self.model_dump(mode="json", exclude_defaults=True)

    @field_validator("columns", "recode", "wide")
    @classmethod
    def _roles_exist(cls, by_role: dict[str, Any]) -> dict[str, Any]:
        for role in by_role:
            if role not in ROLES:
                raise ValueError(f"there is no role {role!r}. The roles are {', '.join(ROLES)}.")
        return by_role

    @field_validator("rating_scale", mode="wrap")
    @classmethod
    def _ends_differ(cls, stated: Any, validate: Callable[[Any], Any]) -> Any:
        with suppress(ValidationError):
            scale = validate(stated)
            if not isinstance(scale, tuple) or 0 < abs(scale[1] - scale[0]) < math.inf:
                return scale
        raise ValueError("give two different finite numbers, such as 1,5, or 'amplitude'.")

    @field_validator("keep")
    @classmethod
    def _values_given(cls, keep: dict[str, list[str]]) -> dict[str, list[str]]:
        if not all(keep) or not all(keep.values()):
            raise ValueError("name a column, and at least one value of it.")
        return keep

    @field_validator("wide")
    @classmethod
    def _patterns_fit(cls, wide: dict[str, str]) -> dict[str, str]:
        fields = [set(Pattern(text, WIDE_FIELDS).fields) for text in wide.values()]
        every = set().union(*fields)
        if "participant" in wide:
            raise ValueError("the participant needs one plain column.")
        if twice := every & wide.keys():
            raise ValueError(f"the {min(twice)} is both in a pattern and has one of its own.")
        if wide and every not in fields:
            raise ValueError("one pattern must hold every field that the others hold.")
        return wide

    @field_validator("file_name")
    @classmethod
    def _pattern_is_sound(cls, text: str | None) -> str | None:
        return text if text is None else Pattern(text, FILE_NAME_FIELDS).text

    @field_validator("phases")
    @classmethod
    def _spans_are_apart(cls, phases: dict[str, tuple[int, int]]) -> dict[str, tuple[int, int]]:
        spans = sorted(phases.values())
        if any(not 0 <= first <= last < 2**53 for first, last in spans) or not all(phases):
            raise ValueError("give each phase a name, its first trial and its last, in that order.")
        if any(one[1] >= other[0] for one, other in pairwise(spans)):
            raise ValueError("a trial can be in only one phase.")
        return phases

    @field_validator("phase_order")
    @classmethod
    def _phases_differ(cls, phases: list[str] | None) -> list[str] | None:
        if phases is not None and len(set(phases)) < len(phases):
            raise ValueError("name each phase once.")
        return phases


@dataclass(frozen=True)
class ReadLimits:
    max_rows: int = 5_000_000
    max_unpacked_bytes: int = 1_000_000_000
    """Of a file, a folder, or the contents of an archive or workbook."""
    max_cells: int = 100_000_000
    """Rows times columns, empty cells included."""
