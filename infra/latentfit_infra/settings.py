"""Settings, read from LATENTFIT_* environment variables."""

from pathlib import Path
from typing import Annotated, Any, Self

from platformdirs import user_data_path
from pydantic import Field, PositiveFloat, PositiveInt, ValidationError, field_validator
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from latentfit.data.errors import Problem, SpecError
from latentfit.data.read_options import ReadLimits

MEGABYTE = 2**20


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="LATENTFIT_", env_ignore_empty=True, frozen=True)

    home: Path = Field(default_factory=lambda: user_data_path("latentfit", appauthor=False))
    database_url: str | None = None
    broker_url: str | None = None

    require_tokens: bool = False
    allowed_hosts: Annotated[list[str], NoDecode] = []

    lease_seconds: PositiveFloat = 30
    max_attempts: PositiveInt = 3

    builders: int = Field(5, ge=3)

    max_build_seconds: PositiveFloat = 300
    max_upload_mb: PositiveFloat = 200
    max_drafts_mb: PositiveFloat = 500
    max_unpacked_bytes: PositiveInt = ReadLimits.max_unpacked_bytes
    max_rows: PositiveInt = ReadLimits.max_rows
    max_cells: PositiveInt = ReadLimits.max_cells
    max_fits: PositiveInt = 250_000
    max_restarts: PositiveInt = 1000
    max_requests_per_minute: PositiveInt = 6000

    @field_validator("allowed_hosts", mode="before")
    @classmethod
    def _split(cls, value: Any) -> Any:
        return value.replace(",", " ").lower().split() if isinstance(value, str) else value

    @classmethod
    def load(cls) -> Self:
        try:
            return cls()
        except ValidationError as error:
            raise SpecError(
                Problem(f"LATENTFIT_{str(detail['loc'][0]).upper()}: {detail['msg']}")
                for detail in error.errors()
            ) from None
