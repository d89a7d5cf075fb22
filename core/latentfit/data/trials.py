"""The trial table, after it has been validated."""

import json
import zlib
from dataclasses import dataclass
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from pydantic import BaseModel, Field

from latentfit.data.errors import Note, TableError
from latentfit.data.read_options import ReadOptions
from latentfit.data.selection import listed
from latentfit.data.series import SLIDER_LEVELS, Answers
from latentfit.data.stimuli import CONDITION, Stimuli

BREAK = "break"
"""The cue of a filler trial."""

TrialOrder = Literal["session", "phase", "cue", "file"]

_ORDER_IN_WORDS: dict[TrialOrder, str] = {
    "session": "trial numbers count through the session",
    "phase": "trial numbers start again in each phase",
    "cue": "trial numbers count within each cue",
    "file": "that of the rows",
}
_BRIEF_FACTS = (
    "Participants",
    "Rows",
    "Sessions",
    "Cues",
    "Ratings",
    "Outcomes",
    *Stimuli().facts(),
)
_TOTALS = {"trials": "outcomes", "shocks": "shocks", "ratings": "ratings"}
_SIGNATURE = b"latentfit trials 1\n"


class CueCount(BaseModel):
    """What one participant has of one cue in one session."""

    participant: str
    session: str
    cue: str
    trials: int = Field(description="Rows with an outcome.")
    shocks: int = Field(description="Rows whose outcome is the shock, of any magnitude.")
    probes: int = Field(description="Rows without an outcome.")
    ratings: int = Field(description="Rows with a rating.")


class ScoresFile(BaseModel):
    """A table of scores that was joined to the trials."""

    id: int
    name: str
    columns: list[str]
    notes: list[Note] = Field(description="Doubts about its values.")
    join_notes: list[Note] = Field([], description="Who has no match, and what it replaced.")


class Reading(BaseModel):
    """How a file was read."""

    # Stored tables hold this account, so a new field needs a default.
    rows: int = Field(description="How many rows were kept.")
    participants: int = Field(description="How many participants there are.")
    cues: list[str] = Field(description="The cues. A table without cues has one, named ''.")
    sessions: list[str] = Field(description="The sessions, or '' alone if there are none.")
    warnings: list[str] = Field(description="What was left out, assumed or found doubtful.")
    phases: list[str] = Field([], description="The phases, or '' alone if there are none.")
    columns: dict[str, str] = Field({}, description="The file's column for each role.")
    rating_scale: tuple[float, float] = Field(
        (0.0, 1.0), description="The ratings in the file that became 0 and 1."
    )
    scale_stated: bool = Field(False, description="Whether the user stated the rating scale.")
    levels: int = Field(SLIDER_LEVELS, description="How many answers the rating scale allows.")
    answers: Answers = Field(
        default_factory=lambda known: "binary" if known.get("levels") == 2 else "graded",
        description="Points on a scale, yes or no, or amplitudes, which have 0 levels.",
    )
    stated: ReadOptions = Field(ReadOptions(), description="What the user said about the file.")
    outcome_codes: dict[str, int] = Field(
        {}, description="Each outcome code in the file: 1 for the shock, 0 for none."
    )
    order: TrialOrder = Field(
        "file",
        description=(
            "Whether trial numbers count through the `session`, start again in each `phase` or "
            "count within each `cue`. With `file`, the order of the rows holds."
        ),
    )
    cue_order_known: bool = Field(
        True, description="Whether the table shows how different cues were interleaved."
    )
    stimuli: Stimuli = Field(Stimuli(), description="Elements, contexts, positions, magnitudes.")
    covariates: list[str] = Field([], description="The columns kept as covariates.")
    counts: list[CueCount] = Field([], description="Counts per participant, session and cue.")
    notes: list[Note] = Field(
        [], description="The warnings about the trials' file, with the options that settle them."
    )
    scores: list[ScoresFile] = Field([], description="The tables of scores, oldest first.")
    last_scores_id: int = Field(0, description="The highest id that such a table has ever had.")

    def own_notes(self) -> list[Note]:
        """About the trials' file. Tables that 0.1.0 stored have only the warnings' words."""
        return self.notes if self.notes or self.scores else [Note(text) for text in self.warnings]

    def all_notes(self) -> list[Note]:
        of_scores = (note for file in self.scores for note in (*file.notes, *file.join_notes))
        return [*self.own_notes(), *of_scores]

    def changing_labels(self) -> list[str]:
        """The columns by which a form offers to let a parameter differ."""
        roles = {"phase": self.phases, "context": self.stimuli.contexts}
        return [*(role for role in roles if len(roles[role]) > 1), *self.stimuli.conditions]

    def in_brief(self) -> str:
        """One line, with what would spoil every result if it were misread."""
        facts = self._facts()
        kept = (f"{name}: {facts[name]}." for name in _BRIEF_FACTS if facts[name])
        return " ".join(kept)

    def describe(self) -> str:
        """A few lines for a terminal. The warnings are not among them."""
        return "\n".join(f"{label:<13}{text}" for label, text in self._facts().items() if text)

    def _facts(self) -> dict[str, str]:
        low, high = self.rating_scale
        origin = "stated" if self.scale_stated else "recognised"
        shocks = [code for code, outcome in self.outcome_codes.items() if outcome]
        others = [code for code, outcome in self.outcome_codes.items() if not outcome]
        return {
            "Rows": f"{self.rows:,}",
            "Participants": f"{self.participants:,}",
            "Columns": ", ".join(
                role if role == name else f"{role}={name}" for role, name in self.columns.items()
            ),
            "Sessions": listed(filter(None, self.sessions)),
            "Phases": listed(filter(None, self.phases)),
            "Cues": listed(filter(None, self.cues)),
            "Ratings": f"{low:g}..{high:g} ({origin}), {self.levels} levels"
            if self.levels
            else "amplitudes, with no scale",
            "Outcomes": "magnitudes, {:g}..{:g}".format(*self.stated.outcome_scale)
            if self.stated.outcome_scale
            else f"shock {listed(shocks) or 'never'}, no shock {listed(others) or 'never'}",
            **self.stimuli.facts(),
            "In all": ", ".join(
                f"{sum(getattr(each, field) for each in self.counts):,} {noun}"
                for field, noun in _TOTALS.items()
                if self.counts
            ),
            "Order": _ORDER_IN_WORDS[self.order]
            + ("" if self.cue_order_known else "; how the cues were interleaved is unknown"),
            "Covariates": listed(self.covariates),
        }


@dataclass(frozen=True, eq=False)
class Trials:
    table: pd.DataFrame
    """One row per trial, grouped by participant and session, in true order, indexed from 0.

    `participant`, `session`, `phase`, `cue` and `state` are categorical text, "" where absent.
    `trial`, `outcome` and `rating` (0..1, or amplitudes) are floats, NaN where absent.
    `row` is the row's position in its source, from 0. Only where they were stated, `context` is
    text and `position` is 0..1. Further columns of labels have `CONDITION` before their names.
    """
    covariates: pd.DataFrame
    """One row per `participant` and `session`, then a column per covariate."""
    levels: int
    """How many distinct answers the rating scale allows."""
    cue_order_known: bool
    """Whether the table shows how different cues were interleaved."""
    reading: Reading
    covariate_sources: tuple[pd.DataFrame, ...] = ()
    """Once scores are joined: the table's own covariates, then each of `reading.scores`."""

    @property
    def is_schedule(self) -> bool:
        """Whether it was read as a design, with no ratings."""
        return self.reading.stated.schedule

    @property
    def outcome_type(self) -> Literal["float64", "Int64"]:
        """In a table that is written out."""
        return "float64" if self.reading.stimuli.magnitudes else "Int64"

    @property
    def label_columns(self) -> dict[str, str]:
        """Those by which a parameter may differ: from a user's name for each, to the table's."""
        roles = ("session", "phase", "cue", "state", "context")
        named = self.reading.columns
        present = [r for r in roles if r in self.table and any(self.table[r].cat.categories)]
        return (
            {named.get(role, role): role for role in present}
            | {role: role for role in present}
            | {name: CONDITION + name for name in self.reading.stimuli.conditions}
        )

    def to_bytes(self) -> bytes:
        """The stored form: a signature, then a deflated line of JSON and the columns' bytes."""
        buffers: list[bytes] = []
        contents = {
            "table": [_pack(self.table[name], buffers) for name in self.table],
            "covariates": [_pack(self.covariates[name], buffers) for name in self.covariates],
            "covariate_sources": [
                [_pack(source[name], buffers) for name in source]
                for source in self.covariate_sources
            ],
            "levels": int(self.levels),
            "cue_order_known": bool(self.cue_order_known),
            "reading": self.reading.model_dump(mode="json"),
        }
        return _SIGNATURE + zlib.compress(
            b"".join([json.dumps(contents).encode(), b"\n", *buffers])
        )

    @classmethod
    def from_bytes(cls, stored: bytes) -> Self:
        if not stored.startswith(_SIGNATURE):
            raise TableError("These are not stored trials, or a newer latentfit stored them.")
        try:
            line, _, data = zlib.decompress(stored[len(_SIGNATURE) :]).partition(b"\n")
        except zlib.error as error:
            raise TableError("The stored trials are damaged. Upload the file again.") from error
        contents = json.loads(line)
        parts = contents["table"], contents["covariates"], *contents.get("covariate_sources", ())
        table, covariates, *sources = (
            pd.DataFrame({column["name"]: _unpack(column, data) for column in part})
            for part in parts
        )
        reading = Reading.model_validate(contents["reading"])
        levels, cue_order_known = contents["levels"], contents["cue_order_known"]
        return cls(table, covariates, levels, cue_order_known, reading, tuple(sources))


def _pack(column: pd.Series, buffers: list[bytes]) -> dict[str, Any]:
    """Append a column's values to the buffers, and return what is needed to find them again."""
    entry: dict[str, Any] = {"name": column.name, "length": len(column)}
    if pd.api.types.is_numeric_dtype(column):
        whole = pd.api.types.is_integer_dtype(column) and not column.hasnans
        values = column.to_numpy("<i8") if whole else column.to_numpy("<f8", na_value=np.nan)
    else:
        labels = pd.Categorical(column)
        entry["labels"] = [str(label) for label in labels.categories]
        entry["categorical"] = isinstance(column.dtype, pd.CategoricalDtype)
        values = labels.codes.astype("<i4")
    entry |= {"type": values.dtype.str, "offset": sum(map(len, buffers))}
    buffers.append(values.tobytes())
    return entry


def _unpack(entry: dict[str, Any], data: bytes) -> pd.Series:
    values = np.frombuffer(data, entry["type"], entry["length"], entry["offset"])
    if "labels" not in entry:
        return pd.Series(values, copy=True)
    column = pd.Series(pd.Categorical.from_codes(values, pd.Index(entry["labels"], dtype="str")))
    return column if entry["categorical"] else column.astype("str")
