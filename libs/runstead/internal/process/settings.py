"""Settings come from `RUNSTEAD_*` variables. A service's class inherits one group for each thing that it uses."""

from typing import Annotated, Literal, TypeVar

from pydantic import BeforeValidator, Field, SecretStr, ValidationError
from pydantic_settings import BaseSettings, SettingsConfigDict

# No secret has a default, and one short enough to be a placeholder is refused.
Secret = Annotated[SecretStr, Field(min_length=32)]


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="RUNSTEAD_", env_ignore_empty=True, frozen=True)


class ProcessSettings(Settings):
    host: str = Field("127.0.0.1", description="The address to listen on.")
    metrics_port: int = Field(9464, description="Serves `/metrics`, `/healthz` and `/readyz`.")
    stop_delay_seconds: float = Field(
        0, ge=0, description="How long a replica goes on serving after SIGTERM, while not ready, so that clients move."
    )
    drain_seconds: float = Field(20, gt=0, description="How long work in progress may go on after SIGTERM.")
    log_level: Annotated[Literal["debug", "info", "warning", "error"], BeforeValidator(str.lower)] = Field(
        "info", description="The least severe level that is logged."
    )
    log_format: Literal["json", "text"] = Field("json", description="How log lines are written.")


SomeSettings = TypeVar("SomeSettings", bound=Settings)


def load_settings(kind: type[SomeSettings]) -> SomeSettings:
    """Read the settings, or exit with a line for each that is wrong. Values are never shown: they may be secrets."""
    try:
        return kind()
    except ValidationError as error:
        lines = []
        for problem in error.errors():
            message = "is not set" if problem["type"] == "missing" else problem["msg"].removeprefix("Value error, ")
            lines.append(f"RUNSTEAD_{str(problem['loc'][0]).upper()}: {message}" if problem["loc"] else message)
        raise SystemExit("\n".join(lines)) from None
