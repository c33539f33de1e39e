"""Settings come from arguments, then AGENTQ_* variables, then .env, then agentq.toml."""

import io
import json
import logging
import os
import re
import tomllib
from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from functools import cache
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import quote

from dotenv import dotenv_values
from dotenv.parser import parse_stream
from pydantic import BaseModel, BeforeValidator, Field, SecretStr, ValidationError, field_validator
from pydantic_core import ErrorDetails

from agentq.core import callback_tokens, masking, redis_url, textfile
from agentq.errors import ConfigError, InvalidInput, choices

DEV_URL_FILE = Path(".agentq/redis.url")
_DEV_FILES = DEV_URL_FILE.with_name("files")
MODEL_KEYS = {
    "anthropic": ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"),
    "openai": ("OPENAI_API_KEY",),
    "google": ("GOOGLE_API_KEY", "GEMINI_API_KEY"),
}
DEV_ARCHIVE_FILE = Path(".agentq/archive.sqlite")
_PREFIX = "AGENTQ_"
_DAY = 86400.0
# Kubernetes sets such variables for every service whose name begins with "agentq".
_SERVICE_LINK = re.compile(r"_(SERVICE_(HOST|PORT.*)|PORT(_\d+_.*)?)$")
_URL_PASSWORD = re.compile(r"(://[^\s:/@]*:)[^\s/]+@")
_QUERY_PASSWORD = re.compile(r"([?&](?:ssl_|sentinel_)?password=)[^\s&;'\"]+")

log = logging.getLogger(__name__)


def _not_a_truth_value(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("give a number, not true or false")
    return value


_NUMBER = BeforeValidator(_not_a_truth_value)
_Count = Annotated[int, Field(le=10**12), _NUMBER]
_Seconds = Annotated[float, Field(le=3650 * _DAY), _NUMBER]
_Dollars = Annotated[float, Field(ge=0, allow_inf_nan=False), _NUMBER]


class RateLimit(BaseModel, extra="forbid", frozen=True):
    """What all workers together may ask of one model, for each account. A call that would pass it waits in no slot."""

    requests_per_minute: _Count | None = Field(default=None, gt=0)
    tokens_per_minute: _Count | None = Field(default=None, gt=0)
    input_tokens_per_minute: _Count | None = Field(default=None, gt=0)
    output_tokens_per_minute: _Count | None = Field(default=None, gt=0)


class Price(BaseModel, extra="forbid", frozen=True):
    """US dollars for a million tokens. Cached tokens cost as input unless they are given a price.

    A call that searches the web, or caches for an hour, has no known cost unless that has its price here too.
    """

    input: _Dollars
    output: _Dollars
    cache_read: _Dollars | None = None
    cache_write: _Dollars | None = None
    cache_write_1h: _Dollars | None = None
    web_search: _Dollars | None = None
    """For a thousand searches."""
    batch_factor: Annotated[float, Field(ge=0, le=1), _NUMBER] = 0.5
    """What share of its tokens' price a call in a Message Batch pays. Half is the API's published rate."""


_TABLES: dict[str, type[BaseModel]] = {"rate_limits": RateLimit, "prices": Price}


class Settings(BaseModel, frozen=True, allow_inf_nan=False):
    """What `App` and `Client` take as keywords, as in `Client(namespace="shop")`. See docs/reference/settings.md.

    One that is not given is read from its AGENTQ_* variable, then `.env`, then `agentq.toml`. An unknown or invalid one
    raises `ConfigError`, which names its source and never repeats its value.
    """

    redis_url: str = Field("redis://localhost:6379/0", repr=False)
    redis_sentinel_master: str = "mymaster"
    redis_replicas: _Count = Field(0, ge=0, le=100)
    namespace: str = "agentq"
    concurrency: _Count = Field(32, gt=0)
    lease_seconds: _Seconds = Field(10, ge=0.2)
    drain_seconds: _Seconds = Field(25, ge=0)
    step_timeout_seconds: _Seconds = Field(3600, gt=0)
    model_timeout_seconds: _Seconds = Field(600, gt=0)
    message_batch_seconds: _Seconds = Field(10, ge=0.05, le=3600)
    model_retries: _Count = Field(10, ge=0)
    tool_result_characters: _Count = Field(100_000, ge=200)
    run_retention_seconds: _Seconds = Field(7 * _DAY, gt=0)
    thread_retention_seconds: _Seconds = Field(30 * _DAY, gt=0)
    archive_url: str | None = Field(None, repr=False)
    idempotency_retention_seconds: _Seconds = Field(7 * _DAY, gt=0)
    tenant_concurrency: _Count | None = Field(None, gt=0)
    rate_limits: dict[str, RateLimit] = {}
    prices: dict[str, Price] = {}
    flower_details: bool = False
    flower_url: str | None = None
    log_json: bool = False
    heartbeat_file: Path | None = None
    api_token: SecretStr | None = None
    allowed_origins: list[str] = []
    server_memory_mb: _Count = Field(512, ge=384)
    webhook_hosts: list[str] = []
    webhook_secret: SecretStr | None = None
    secrets_key: SecretStr | None = None
    files_url: str | None = None

    def __init__(self, **arguments: Any) -> None:
        sources = {
            str(DEV_URL_FILE): {"redis_url": _read(DEV_URL_FILE).strip()},
            "agentq.toml": _from_toml(),
            ".env": _from_variables(_dotenv()),
            "the environment": _from_environment(),
            "the arguments": arguments,
        }
        values, origins = {}, {}
        for source, found in sources.items():
            for name, value in found.items():
                if name not in Settings.model_fields:
                    raise ConfigError(_unknown(name, source))
                if value is not None and value != "":
                    values[name], origins[name] = value, source
        if values.get("redis_url") == sources[str(DEV_URL_FILE)]["redis_url"]:
            values.pop("redis_replicas", None)  # The private Redis of `agentq dev` has none.
            values.setdefault("files_url", _DEV_FILES)
            if DEV_ARCHIVE_FILE.is_file():
                values.setdefault("archive_url", f"sqlite:///{quote(str(DEV_ARCHIVE_FILE.resolve()))}")
        try:
            super().__init__(**values)
        except ValidationError as error:
            problems = (_invalid(item, origins[str(item["loc"][0])]) for item in error.errors()[:10])
            raise ConfigError(" ".join(problems)) from None

    @field_validator("redis_url")
    @classmethod
    def _is_redis_url(cls, url: str) -> str:
        redis_url.parse(url)
        return url

    @field_validator("archive_url")
    @classmethod
    def _is_database_url(cls, url: str) -> str:
        if not re.fullmatch(r"sqlite:///(?!:memory:)[^?].*|postgres(ql)?(\+psycopg)?://.*", url):
            raise ValueError("give sqlite:///FILE or postgresql://USER:PASSWORD@HOST/DATABASE")
        return url

    @field_validator("namespace")
    @classmethod
    def _is_plain(cls, name: str) -> str:
        if not re.fullmatch(r"[A-Za-z0-9_-]{1,64}", name):
            raise ValueError("use up to 64 ASCII letters, digits, '_' or '-'")
        return name

    @field_validator("flower_url")
    @classmethod
    def _is_web_url(cls, url: str) -> str:
        if not re.fullmatch(r"https?://[^\s/?#]+[^\s?#]*", url):
            raise ValueError("give Flower's address as a browser reaches it, such as http://localhost:5555")
        return url.rstrip("/")

    @field_validator("files_url", mode="before")
    @classmethod
    def _is_folder_or_bucket(cls, url: Any) -> str:
        if not isinstance(url, str | Path):
            raise ValueError("give a folder, or a URL such as s3://BUCKET/agentq")
        if not (found := re.fullmatch(r"(\w+)://(.*)", str(url).removeprefix("file://"))):
            return os.path.abspath(os.path.expanduser(str(url).removeprefix("file://")))
        # It is shown in messages. Azure's has an @ between its container and its account.
        if not found[2].strip("/") or re.search(r"[?*\[]|:.*@", found[2]):
            raise ValueError("give only a bucket and a path. Credentials and endpoints go in the SDK's own variables")
        return str(url).rstrip("/")

    @field_validator("webhook_hosts", "allowed_origins", mode="before")
    @classmethod
    def _split(cls, hosts: Any) -> Any:
        if not isinstance(hosts, str):
            return hosts
        # A JSON list, unless the bracket opens an IPv6 address.
        return _json(hosts) if re.match(r"""\[\s*["'\]]""", hosts) else hosts.replace(",", " ").split()

    @field_validator("allowed_origins")
    @classmethod
    def _are_origins(cls, origins: list[str]) -> list[str]:
        """Each is given the form in which a browser sends it."""
        if not all(re.fullmatch(r"[a-z][a-z0-9+.-]*://[a-z0-9_.:\[\]-]+/?", origin.lower()) for origin in origins):
            raise ValueError("give each page's scheme, host and port, such as http://localhost:3000, with no path or *")
        plain = (origin.lower().removesuffix("/") for origin in origins)
        return [origin.removesuffix(":443" if origin.startswith("https:") else ":80") for origin in plain]

    @field_validator("webhook_secret")
    @classmethod
    def _is_signing_key(cls, secret: SecretStr) -> SecretStr:
        """During a rotation it is the new key and the old one, with a space between them."""
        keys = secret.get_secret_value().split()
        # 22 characters of base64 hold 16 bytes.
        found = [re.fullmatch(r"(?:whsec_)?([A-Za-z0-9+/]{22,})={0,2}", key) for key in keys]
        if not keys or not all(key and len(key[1]) % 4 != 1 for key in found):
            raise ValueError("use at least 16 bytes in base64, as from `echo whsec_$(openssl rand -base64 32)`")
        return secret

    @field_validator("secrets_key")
    @classmethod
    def _is_long_enough(cls, secret: SecretStr) -> SecretStr:
        """During a rotation it is several keys, with spaces between them."""
        if min(map(len, secret.get_secret_value().split()), default=0) < 32:
            raise ValueError("use at least 32 random characters with no space, as from `openssl rand -base64 32`")
        return secret

    @field_validator(*_TABLES, mode="before")
    @classmethod
    def _decode(cls, table: Any) -> Any:
        return _json(table) if isinstance(table, str) else table

    def redact(self, text: str) -> str:
        """`text` without the model's key, the settings' or the run's secrets, a callback token or a URL's password."""
        secrets = [os.environ.get(name, "") for names in MODEL_KEYS.values() for name in names]
        secrets += [secret.get_secret_value() for secret in (self.api_token, self.webhook_secret) if secret]
        secrets += self.webhook_secret.get_secret_value().split() if self.webhook_secret else []
        secrets += self.secrets_key.get_secret_value().split() if self.secrets_key else []
        text = masking.text(text)
        for password in redis_url.parse(self.redis_url).secrets:
            secrets += [password, quote(password), quote(password, safe="")]
        for secret in sorted(secrets, key=len, reverse=True):
            # Masking a very short secret would garble ordinary words, and so reveal it.
            if len(secret) >= 6:
                text = text.replace(secret, "***")
        return _URL_PASSWORD.sub(r"\1***@", _QUERY_PASSWORD.sub(r"\1***", callback_tokens.masked(text)))


def load_provider_variables(prefixes: tuple[str, ...] = ("ANTHROPIC_", "OTEL_")) -> None:
    """Hands these lines of .env to their libraries, which read only the environment."""
    for name, value in _dotenv().items():
        if name.startswith(prefixes) and not os.environ.get(name):
            os.environ[name] = value


def _read(path: Path) -> str:
    try:
        return textfile.decode(path.read_bytes(), str(path)) if path.is_file() else ""
    except (InvalidInput, OSError) as error:
        raise ConfigError(str(error)) from None


def _json(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError as error:
        raise ValueError(f"this is not valid JSON ({error})") from None


def _dotenv() -> dict[str, str]:
    """The file may be the host's too, so only a line that names one of our variables has to be sound."""
    text = _read(Path(".env"))
    for line in parse_stream(io.StringIO(text)):
        written = line.original.string.lstrip()
        named = re.match(r"[^=#]*?((AGENTQ|ANTHROPIC)_\w+)", written, re.IGNORECASE)
        if not named or (line.key and re.fullmatch(r"\w+", line.key) and line.key != named[1]):
            continue
        if line.key != named[1] or line.value is None or line.value.startswith(tuple("\u201c\u201e\u2018")):
            number = line.original.line + line.original.string.removesuffix(written).count("\n")
            raise ConfigError(f".env, line {number}: write this as {named[1]}=value, with straight quotes or none.")
    return {name: value for name, value in dotenv_values(stream=io.StringIO(text)).items() if value}


def _from_toml() -> dict[str, Any]:
    text = _read(Path("agentq.toml"))
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        advice = 'A line reads name = "text" (in straight quotes), name = 1.5 or name = true.'
        if "\N{NO-BREAK SPACE}" in text:
            advice += " The file holds a no-break space, as pasted text often does: type it again as a plain one."
        raise ConfigError(f"agentq.toml is not valid TOML: {error}. {advice}") from None


def _from_variables(variables: Mapping[str, str]) -> dict[str, str]:
    ours = (name for name in variables if name.upper().startswith(_PREFIX))
    # A secret that was read from a file often ends in a line break.
    return {name[len(_PREFIX) :].lower(): variables[name].strip() for name in ours}


def _from_environment() -> dict[str, str]:
    """An unknown variable gets only a warning, since other programs write to the environment too."""
    values = _from_variables(os.environ)
    for name in values.keys() - Settings.model_fields.keys():
        del values[name]
        if not _SERVICE_LINK.search(f"_{name.upper()}"):
            _warn_once(_unknown(name, "the environment"))
    return values


@cache
def _warn_once(message: str) -> None:
    log.warning("%s", message)


def _spelt(name: str, source: str) -> str:
    return _PREFIX + name.upper() if source in (".env", "the environment") else name


def _unknown(name: str, source: str) -> str:
    plain = name.lower().replace("-", "_").removeprefix("agentq_")
    if name in ("agentq", "tool"):
        advice = "Settings stand at the top of the file, under no heading."
    elif plain.startswith("anthropic_") or plain == "api_key":
        advice = "The model's key goes in ANTHROPIC_API_KEY, in the environment or .env."
    elif nearest := _nearest(plain, Settings.model_fields):
        advice = f"Did you mean {_spelt(nearest, source)!r}?"
    else:
        advice = choices("", (_spelt(known, source) for known in Settings.model_fields))
    return f"Unknown setting {_spelt(name, source)!r} in {source}. {advice}"


def _nearest(name: str, known: Iterable[str]) -> str | None:
    longer = [other for other in known if other.startswith(f"{name}_")]
    return next(iter(get_close_matches(name, longer or list(known), n=1, cutoff=0 if longer else 0.6)), None)


def _invalid(error: ErrorDetails, source: str) -> str:
    """Never holds the value, which may be a secret."""
    setting, *inner = map(str, error["loc"])
    name = ".".join([_spelt(setting, source), *inner])
    if error["type"] == "model_type":
        return f'Invalid setting {name!r} in {source}. Each model has a table of its own: [{setting}."MODEL"].'
    if error["type"] != "extra_forbidden":
        return f"Invalid setting {name!r} in {source}: {error['msg'].removeprefix('Value error, ')}."
    if inner[-1] in Settings.model_fields:
        advice = f"Move {inner[-1]} above the file's first [table]."
    elif isinstance(error["input"], dict):
        advice = f'A model name with a dot needs quotes: [{setting}."{".".join(inner)}"].'
    else:
        advice = choices(inner[-1], _TABLES[setting].model_fields)
    return f"Unknown setting {name!r} in {source}. {advice}"
