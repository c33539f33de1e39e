"""Settings come from arguments, then AGENTQ_* variables, then .env, then agentq.toml."""

import io
import logging
import os
import tomllib
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import unquote, urlsplit

from dotenv import dotenv_values
from pydantic import (
    BaseModel,
    Field,
    NonNegativeFloat,
    PositiveFloat,
    PositiveInt,
    SecretStr,
    ValidationError,
    field_validator,
)
from pydantic_settings import BaseSettings, InitSettingsSource, NoDecode, SettingsConfigDict

from agentq import textfile
from agentq.errors import ConfigError, InvalidInput, choices, describe

DEV_URL_FILE = Path(".agentq/redis.url")
_PREFIX = "AGENTQ_"
_DAY = 86400.0

log = logging.getLogger(__name__)


class RateLimit(BaseModel, extra="forbid", frozen=True):
    requests_per_minute: PositiveInt | None = None
    tokens_per_minute: PositiveInt | None = None


class Price(BaseModel, extra="forbid", frozen=True):
    """US dollars for a million tokens. Cached tokens cost as input unless they are given a price."""

    input: NonNegativeFloat
    output: NonNegativeFloat
    cache_read: NonNegativeFloat | None = None
    cache_write: NonNegativeFloat | None = None


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix=_PREFIX, env_ignore_empty=True, frozen=True, allow_inf_nan=False)

    redis_url: str = Field("redis://localhost:6379/0", repr=False)
    redis_sentinel_master: str = "mymaster"
    namespace: str = Field("agentq", pattern=r"^[A-Za-z0-9_-]{1,64}$")
    concurrency: PositiveInt = 32
    lease_seconds: float = Field(10, ge=0.2)
    drain_seconds: float = Field(25, ge=0)
    step_timeout_seconds: PositiveFloat = 3600
    model_timeout_seconds: PositiveFloat = 600
    model_retries: int = Field(10, ge=0)
    tool_result_characters: int = Field(100_000, ge=200)
    run_retention_seconds: PositiveFloat = 7 * _DAY
    thread_retention_seconds: PositiveFloat = 30 * _DAY
    tenant_concurrency: PositiveInt | None = None
    rate_limits: dict[str, RateLimit] = {}
    prices: dict[str, Price] = {}
    flower_details: bool = False
    api_token: SecretStr | None = None
    webhook_hosts: Annotated[list[str], NoDecode] = []
    webhook_secret: SecretStr | None = None

    def __init__(self, **values: Any) -> None:
        given = {name: value for name, value in values.items() if value is not None}
        _check_names(given, "the arguments")
        _warn_of_misspelt_variables()
        try:
            super().__init__(**given)
        except ValidationError as error:
            raise ConfigError(
                f"Invalid setting. {describe(error)}. Correct it in the environment, .env or agentq.toml."
            ) from None

    @classmethod
    def settings_customise_sources(  # type: ignore[override]
        cls, settings_cls: type[BaseSettings], init_settings: Any, env_settings: Any, **unused: Any
    ) -> tuple[Any, ...]:
        files = (_from_dotenv(), _from_toml(), _from_dev())
        return init_settings, env_settings, *(InitSettingsSource(settings_cls, values) for values in files)

    @field_validator("redis_url")
    @classmethod
    def _is_redis_url(cls, url: str) -> str:
        for address in url.split(";"):
            try:
                parts = urlsplit(address)
                valid = parts.scheme in ("redis", "rediss", "sentinel") and parts.hostname and parts.port != 0
            except ValueError:
                valid = False
            if not valid or not (parts.path.strip("/") or "0").isdigit():
                raise ValueError("use redis://HOST:PORT/DB, rediss:// or sentinel://, with the password URL-encoded")
        return url

    @field_validator("webhook_hosts", mode="before")
    @classmethod
    def _split(cls, hosts: Any) -> Any:
        return hosts.replace(",", " ").split() if isinstance(hosts, str) else hosts

    def redact(self, text: str) -> str:
        """`text` without the Redis password or the model's key."""
        password = urlsplit(self.redis_url.split(";")[0]).password or ""
        keys = (os.environ.get(name, "") for name in ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"))
        for secret in (password, unquote(password), *keys):
            # Masking a very short secret would garble ordinary words, and so reveal it.
            if len(secret) >= 6:
                text = text.replace(secret, "***")
        return text


def load_provider_variables() -> None:
    """Hands the ANTHROPIC_* lines of .env to the SDK, which reads only the environment."""
    for name, value in _dotenv().items():
        if name.startswith("ANTHROPIC_"):
            os.environ.setdefault(name, value)


def _read(path: Path) -> str:
    try:
        return textfile.decode(path.read_bytes(), str(path)) if path.is_file() else ""
    except (InvalidInput, OSError) as error:
        raise ConfigError(str(error)) from None


def _dotenv() -> dict[str, str]:
    values = dotenv_values(stream=io.StringIO(_read(Path(".env"))))
    return {name: value for name, value in values.items() if value}


def _from_dotenv() -> dict[str, Any]:
    values = {_field(name): value for name, value in _dotenv().items() if name.upper().startswith(_PREFIX)}
    return _check_names(values, ".env")


def _from_toml() -> dict[str, Any]:
    try:
        return _check_names(tomllib.loads(_read(Path("agentq.toml"))), "agentq.toml")
    except tomllib.TOMLDecodeError as error:
        raise ConfigError(f"agentq.toml is not valid TOML: {error}.") from None


def _from_dev() -> dict[str, Any]:
    url = _read(DEV_URL_FILE).strip()
    return {"redis_url": url} if url else {}


def _field(variable: str) -> str:
    return variable[len(_PREFIX) :].lower()


def _check_names(values: dict[str, Any], source: str) -> dict[str, Any]:
    for name in values.keys() - Settings.model_fields.keys():
        raise ConfigError(f"Unknown setting {name!r} in {source}. {choices(name, Settings.model_fields)}")
    return values


def _warn_of_misspelt_variables() -> None:
    # Only a warning: Kubernetes sets variables such as AGENTQ_API_PORT for a service of that name.
    for variable in os.environ:
        if variable.startswith(_PREFIX) and _field(variable) not in Settings.model_fields:
            for nearest in get_close_matches(_field(variable), Settings.model_fields, n=1, cutoff=0.8):
                log.warning("%s is not a setting. Did you mean %s%s?", variable, _PREFIX, nearest.upper())
