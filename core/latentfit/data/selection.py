"""Which part of a study an analysis looks at."""

from collections.abc import Iterable, Mapping

import pandas as pd
from pydantic import BaseModel, ConfigDict, Field

from latentfit.data.errors import SpecError

NAMES_SHOWN = 12


class Selection(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    cues: list[str] | None = Field(None, description="The cues to keep. Null keeps all.")
    sessions: list[str] | None = Field(None, description="The sessions to keep. Null keeps all.")
    exclude: dict[str, str] = Field({}, description="Excluded participants, each with a reason.")

    def also_excluding(self, exclusions: Mapping[str, str]) -> "Selection":
        return self.model_copy(update={"exclude": {**exclusions, **self.exclude}})

    def notes(self) -> list[str]:
        """What is left out, in words."""
        kept = (("cues", self.cues), ("sessions", self.sessions))
        return [
            *(f"Only these {noun}: {listed(names)}." for noun, names in kept if names is not None),
            *(f"Excluded {name!r}: {reason}" for name, reason in self.exclude.items()),
        ]

    def exclusions_table(self) -> pd.DataFrame:
        return pd.DataFrame(self.exclude.items(), columns=["participant", "reason"])

    def stated_in(self, table: pd.DataFrame, whole: pd.DataFrame | None = None) -> pd.DataFrame:
        """For a download, which travels without the notes. Rows that were kept are marked.

        If `table` is one piece of many, `whole` has the participants of them all.
        """
        if not self.exclude:
            return table
        whole, excluded = table if whole is None else whole, list(self.exclude)
        if "participant" in table and whole["participant"].isin(excluded).any():
            return table.assign(excluded=table["participant"].isin(excluded).astype(int))
        return table.assign(excluded_participants=listed(self.exclude))

    def apply(self, table: pd.DataFrame) -> pd.DataFrame:
        """The selected rows. A name that the table lacks is refused: it is probably a typo."""
        require_known(self.exclude, table["participant"].unique(), "exclude", "participant")
        for column, wanted in (("cue", self.cues), ("session", self.sessions)):
            require_known(wanted or (), table[column].unique(), f"{column}s", column)
        return self.apply_to_part(table)

    def apply_to_part(self, table: pd.DataFrame) -> pd.DataFrame:
        """The selected rows of a table that may hold only some of the study's names."""
        keep = ~table["participant"].isin(list(self.exclude))
        for column, wanted in (("cue", self.cues), ("session", self.sessions)):
            if wanted is not None:
                keep &= table[column].isin(wanted)
        return table[keep]


def require_known(wanted: Iterable[str], known: Iterable[str], field: str, noun: str) -> None:
    names = dict.fromkeys(known)
    if unknown := [name for name in wanted if name not in names]:
        message = f"there is no {noun} {listed(unknown)}. There is: {listed(names)}."
        raise SpecError(message, field=field)


def listed(names: Iterable[str]) -> str:
    """Names for a message: quoted, and cut short if there are many."""
    quoted = [repr(str(name)) for name in names]
    more = f" and {len(quoted) - NAMES_SHOWN} more" if len(quoted) > NAMES_SHOWN else ""
    return ", ".join(quoted[:NAMES_SHOWN]) + more
