"""What a user may state about a file, and how large a file may be."""

import math
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, field_validator

ROLES = ("participant", "session", "phase", "cue", "trial", "state", "outcome", "rating")


class ReadOptions(BaseModel):
    """What cannot be told from the file itself."""

    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True)

    columns: dict[str, str] = Field(
        {},
        description=(
            f"The file's column for each role that is not recognised: {', '.join(ROLES)}. "
            "An empty name leaves the role without a column."
        ),
    )
    rating_scale: tuple[float, float] | None = Field(
        None,
        description="The lowest and highest possible rating. Not needed for 0..1 and 0..100.",
    )
    missing: list[str] = Field(
        [], description="Codes that mean 'no value', besides empty cells, NA, NaN and the like."
    )
    shock: str | None = Field(
        None, description="The outcome code that means the shock. The other code means none."
    )
    phase_order: list[str] | None = Field(
        None, description="Every phase, first to last. Null takes them as they first appear."
    )
    file_order: bool = Field(
        False, description="The rows stand in their true order, also across cues."
    )
    sheet: str | None = Field(None, description="The workbook's sheet that holds the trials.")

    @field_validator("columns")
    @classmethod
    def _roles_exist(cls, columns: dict[str, str]) -> dict[str, str]:
        for role in columns:
            if role not in ROLES:
                raise ValueError(f"there is no role {role!r}. The roles are {', '.join(ROLES)}.")
        return columns

    @field_validator("rating_scale")
    @classmethod
    def _scale_rises(cls, scale: tuple[float, float] | None) -> tuple[float, float] | None:
        if scale is not None and not 0 < scale[1] - scale[0] < math.inf:
            raise ValueError("give two finite numbers, the lowest rating first, such as 1,5.")
        return scale

    @field_validator("shock", mode="before")
    @classmethod
    def _boolean_as_text(cls, code: Any) -> Any:
        return str(code) if isinstance(code, bool) else code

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
