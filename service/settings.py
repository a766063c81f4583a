"""Every setting, read from the WOODLOT_* environment variables."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import PositiveFloat, PositiveInt, SecretStr, field_validator
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

MIB = 2**20


class Settings(BaseSettings):
    """The service's configuration. The field `max_queue` is set by WOODLOT_MAX_QUEUE, and so on."""

    model_config = SettingsConfigDict(
        env_prefix="WOODLOT_", env_ignore_empty=True, frozen=True, hide_input_in_errors=True
    )

    database_url: SecretStr = SecretStr("sqlite:///woodlot.db")
    api_key: SecretStr | None = None
    root_path: str = ""
    served_deployment: str | None = None
    log_level: Literal["debug", "info", "warning"] = "info"
    threads: PositiveInt | None = None
    model_cache_bytes: PositiveInt = 1024 * MIB
    keep_alive_seconds: PositiveInt = 75  # Load balancers usually keep a connection for 60.
    stall_seconds: PositiveFloat = 30
    heartbeat_seconds: PositiveFloat = 2
    health_file: Path | None = None
    encodings: Annotated[tuple[str, ...], NoDecode] = ()

    job_seconds: PositiveFloat = 6 * 3600
    job_memory_bytes: PositiveInt | None = None
    max_queue: PositiveInt = 1_000
    max_upload_bytes: PositiveInt = 2048 * MIB
    max_expanded_bytes: PositiveInt = 4096 * MIB
    max_columns: PositiveInt = 5_000
    max_classes: PositiveInt = 100
    max_json_bytes: PositiveInt = 64 * MIB
    max_request_bytes: PositiveInt = 2 * MIB
    max_applicant_bytes: PositiveInt = MIB // 4
    max_json_depth: PositiveInt = 32
    max_score_rows: PositiveInt = 100_000
    max_explain_rows: PositiveInt = 1_000

    @field_validator("root_path")
    @classmethod
    def _as_a_prefix(cls, path: str) -> str:
        return f"/{path.strip('/')}".rstrip("/")

    @field_validator("encodings", mode="before")
    @classmethod
    def _split_at_commas(cls, value: object) -> object:
        return (
            [name.strip() for name in value.split(",") if name] if isinstance(value, str) else value
        )
