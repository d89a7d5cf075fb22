"""What a user may state about the behavioural measures."""

from pydantic import BaseModel, ConfigDict, Field


class MeasureSettings(BaseModel):
    """A name left null is the built-in task's, if the table has it in any letter case."""

    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True)

    meaningful_trials: int = Field(
        10, ge=1, description="How many trials at the start of a state can be meaningful."
    )
    average_trials: int = Field(
        1,
        ge=1,
        le=10_000,
        description="How many ratings each side of extinction and recovery averages.",
    )
    discrimination_trials: int = Field(
        3,
        ge=1,
        le=10_000,
        description="How many of a cue's last acquisition ratings discrimination averages.",
    )
    cs_plus: str | None = Field(None, description="The reinforced cue. Null looks for 'CS+'.")
    cs_minus: str | None = Field(None, description="The safe cue. Null looks for 'CS-'.")
    acquisition: str | None = Field(
        None, description="The acquisition phase. Null looks for 'acquisition'."
    )
    extinction: str | None = Field(
        None, description="The extinction phase. Null looks for 'extinction'."
    )
    retrieval: str | None = Field(
        None, description="The retrieval phase. Null looks for 'retrieval'."
    )
