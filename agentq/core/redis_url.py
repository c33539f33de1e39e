"""The one reading of a Redis URL. The store, the broker, the result backend and Flower all connect from it."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, NamedTuple
from urllib.parse import SplitResult, parse_qsl, quote, unquote, urlsplit

from pydantic import PositiveFloat, PositiveInt, TypeAdapter

from agentq.errors import choices

_FORMS = "use redis://HOST:PORT/DB, rediss://, sentinel:// or redis+socket:///PATH, with the password URL-encoded"
_PORTS = {"redis": 6379, "rediss": 6379, "sentinel": 26379}
_SOCKET_SCHEMES = ("redis+socket", "socket", "unix")


class Place(NamedTuple):
    host: str
    port: int

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


@dataclass(frozen=True)
class Login:
    username: str | None = None
    password: str | None = field(default=None, repr=False)


@dataclass(frozen=True)
class RedisUrl:
    places: tuple[Place, ...]
    """Redis's address, or those of its Sentinels. There is none for a Unix socket."""
    socket_path: str | None
    by_sentinel: bool
    tls: bool
    db: int
    login: Login
    sentinel_login: Login | None
    credential_provider: str | None
    options: Mapping[str, object] = field(repr=False)
    """The rest of the query, as the arguments of a redis-py connection."""
    unused: tuple[str, ...]
    """A sentence for each part that looks as if it had an effect, and has none."""

    def __str__(self) -> str:
        """The first address in Celery's spelling, with no user, password or option."""
        return self._written("")

    def with_login(self) -> str:
        """The same with the user and the password, unless it is a socket's, which Celery would show unmasked."""
        user, password = (quote(part or "", safe="") for part in (self.login.username, self.login.password))
        return self._written(f"{user}:{password}@" if user or password else "")

    @property
    def secrets(self) -> list[str]:
        passwords = (self.login.password, (self.sentinel_login or Login()).password, self.options.get("ssl_password"))
        return [str(password) for password in passwords if password]

    def _written(self, login: str) -> str:
        if self.socket_path:
            return f"redis+socket://{quote(self.socket_path)}" + (f"?virtual_host={self.db}" if self.db else "")
        scheme = "sentinel" if self.by_sentinel else "rediss" if self.tls else "redis"
        return f"{scheme}://{login}{self.places[0]}/{self.db}"


@lru_cache(maxsize=64)
def parse(text: str) -> RedisUrl:
    """Raises `ValueError` with the fix. Its message never repeats a value, which may be a secret."""
    try:
        addresses = [urlsplit(address) for address in re.split(r"\s*;\s*(?=[\w+]+://)", text.strip().rstrip(";"))]
        first = addresses[0]
        on_socket = first.scheme in _SOCKET_SCHEMES
        places = () if on_socket else tuple(map(_place, addresses))
    except (ValueError, KeyError):
        raise ValueError(_FORMS) from None
    # A password that was not encoded ends the address early, and leaves its @ behind.
    is_cut_short = "#" in text or any("@" in each.query and not each.hostname for each in addresses if not on_socket)
    if is_cut_short or len({address.scheme for address in addresses}) > 1:
        raise ValueError(_FORMS)
    if on_socket and (len(addresses) > 1 or first.hostname or not first.path.strip("/")):
        raise ValueError("give one socket by its whole path, as in redis+socket:///run/redis.sock?virtual_host=0")

    # In a list, the login and the options are often written on one of the addresses alone.
    query = {name: value for address in reversed(addresses) for name, value in parse_qsl(address.query)}
    named = next((address for address in addresses if address.username or address.password), first)
    username, password = query.pop("username", None), query.pop("password", None)
    login = Login(unquote(named.username or "") or username, unquote(named.password or "") or password)
    sentinel_login = Login(query.pop("sentinel_username", None), query.pop("sentinel_password", None))
    provider = query.pop("credential_provider", None)

    # As in Celery, only the first address gives the database.
    db, unused = _database(first) or 0, []
    if any(_database(address) not in (None, db) for address in addresses):
        unused.append(f"The database is {db}, as on the first address, although a later one names another.")
    by_sentinel = first.scheme == "sentinel"
    names = [name for name in query if name not in {"db", "virtual_host", *_NOT_OURS}]
    if by_sentinel:  # Celery ignores what it does not know there, so such URLs hold options for other libraries.
        unused += [f"It has an option that is ignored. {_hint(name)}" for name in names if name not in _OPTIONS]
        names = [name for name in names if name in _OPTIONS]
    options = {name: _option(name, query[name]) for name in names}
    has_tls_options = any(name.startswith("ssl_") for name in options)
    tls = bool(options.pop("ssl", False)) or first.scheme == "rediss" or (by_sentinel and has_tls_options)
    if (has_tls_options and not tls) or (tls and on_socket):
        raise ValueError("its ssl_ options need an address that begins with rediss://")
    return RedisUrl(
        places=places,
        socket_path=unquote(first.path) if on_socket else None,
        by_sentinel=by_sentinel,
        tls=tls,
        db=db,
        login=login,
        sentinel_login=sentinel_login if sentinel_login.password else None,
        credential_provider=provider,
        options=options,
        unused=tuple(unused),
    )


def _place(address: SplitResult) -> Place:
    if (
        address.port == 0
        or not re.fullmatch(r"/*[0-9]*/*", address.path)
        or re.search(r"[;,\s]", address.hostname or "")
    ):
        raise ValueError
    default_port = _PORTS[address.scheme]
    return Place(unquote(address.hostname or "localhost"), address.port or default_port)


def _database(address: SplitResult) -> int | None:
    query, path = dict(parse_qsl(address.query)), "" if address.scheme in _SOCKET_SCHEMES else address.path.strip("/")
    db = query.get("db") or query.get("virtual_host") or path
    if not re.fullmatch(r"[0-9]*", db):
        raise ValueError("give the database as a number")
    return int(db) if db else None


def _hint(name: str) -> str:
    """The tail of a password that was not encoded looks like an option, so an unknown name is not repeated."""
    if name == "master_name":
        return "Give master_name in the setting redis_sentinel_master"
    return choices(name, _OPTIONS).rstrip(".")


def _option(name: str, value: str) -> object:
    if name not in _OPTIONS:
        raise ValueError(f"it has an option that agentq does not know. {_hint(name)}")
    read, expected = _OPTIONS[name]
    try:
        return read(value)
    except (ValueError, KeyError):
        raise ValueError(f"its option {name} must be {expected}") from None


def _as(kind: Any) -> Callable[[str], object]:
    return lambda value: TypeAdapter(kind).validate_python(value)


def _certificate_check(value: str) -> str:
    """Celery spells these CERT_REQUIRED and so on, redis-py in lower case, and `ssl` numbers them."""
    word = value.lower().removeprefix("ssl.").removeprefix("cert_")
    checks = ("none", "optional", "required")
    return word if word in checks else dict(enumerate(checks))[int(word)]


def _verify_flags(value: str) -> list[int]:
    import ssl  # It is slow to import, and few URLs need it.

    return [ssl.VerifyFlags[name] for name in re.findall(r"\w+", value)]


_TEXT = (str, "text")
_SWITCH = (_as(bool), "true or false")
_SECONDS = (_as(PositiveFloat), "a number of seconds above 0")
_FLAGS = (_verify_flags, "names from ssl.VerifyFlags")
_OPTIONS: dict[str, tuple[Callable[[str], object], str]] = {
    "client_name": _TEXT,
    "health_check_interval": (_as(int), "a whole number of seconds"),
    "socket_connect_timeout": _SECONDS,
    "socket_keepalive": _SWITCH,
    "socket_read_size": (_as(PositiveInt), "a number of bytes"),
    "socket_timeout": _SECONDS,
    "ssl": _SWITCH,
    "ssl_ca_certs": _TEXT,
    "ssl_ca_data": _TEXT,
    "ssl_ca_path": _TEXT,
    "ssl_cert_reqs": (_certificate_check, "CERT_REQUIRED, CERT_OPTIONAL or CERT_NONE"),
    "ssl_certfile": _TEXT,
    "ssl_check_hostname": _SWITCH,
    "ssl_ciphers": _TEXT,
    "ssl_exclude_verify_flags": _FLAGS,
    "ssl_include_verify_flags": _FLAGS,
    "ssl_keyfile": _TEXT,
    "ssl_min_version": (_as(int), "a number from ssl.TLSVersion"),
    "ssl_ocsp_expected_cert": _TEXT,
    "ssl_password": _TEXT,
    "ssl_validate_ocsp": _SWITCH,
    "ssl_validate_ocsp_stapled": _SWITCH,
}
# These tune pools, retries and replies, which agentq sets for itself. A URL shared with other programs may hold them.
_NOT_OURS = {
    *("max_connections", "timeout", "retry_on_timeout", "retry_on_error", "lib_name", "lib_version"),
    *("protocol", "decode_responses", "legacy_responses", "encoding", "encoding_errors"),
    *("connect_timeout", "heartbeat", "failover_strategy", "visibility_timeout"),
}
