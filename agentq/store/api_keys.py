"""API keys, and the viewer's logins with them. Redis has only digests, so a copy of it opens nothing.

A key has 256 random bits, which is why one plain SHA-256 is enough.
"""

import hashlib
import hmac
import re
import secrets
from contextlib import suppress

from agentq.core.codec import digest
from agentq.errors import Conflict, NotFound
from agentq.store import fleet
from agentq.store.schema import KeyRecord, field
from agentq.store.store import Store

KEY_PREFIX, LOGIN_PREFIX = "aq_", "aql_"

# Each has the key's place in the hash, and then its secret.
_KEY, _LOGIN = (re.compile(rf"{prefix}([0-9a-f]{{16}})_[0-9a-f]{{64}}") for prefix in (KEY_PREFIX, LOGIN_PREFIX))


def create(store: Store, name: str, role: str, tenant: str | None) -> str:
    key, keys = f"{KEY_PREFIX}{_place(name)}_{secrets.token_hex(32)}", store.key("api_keys")
    record = KeyRecord(name=name, role=role, tenant=tenant, created=fleet.now(store), digest=_sha(key))
    *_, stored = store.commands(
        [
            ("HSETNX", keys, _place(name), record.model_dump_json()),
            ("HSET", keys, field("in_use"), 1),
            ("HGET", keys, _place(name)),  # The write may have been sent twice, after a lost reply.
        ]
    )
    if KeyRecord.model_validate_json(stored) != record:
        raise Conflict(f"There is a key named {name!r} already. Choose another name, or revoke that one first.")
    return key


def read_all(store: Store) -> list[KeyRecord]:
    stored = store.command("HGETALL", store.key("api_keys"))
    stored.pop(field("in_use").encode(), None)
    return sorted(map(KeyRecord.model_validate_json, stored.values()), key=lambda key: key.name)


def are_in_use(store: Store) -> bool:
    """Whether one has ever been created."""
    return bool(store.command("EXISTS", store.key("api_keys")))


def revoke(store: Store, name: str) -> None:
    known = [key.name for key in read_all(store)]
    if name not in known and (key := _KEY.fullmatch(name)):  # No message may repeat a key.
        named = (f"Its name is {other!r}." for other in known if _place(other) == key[1])
        raise NotFound(f"A key is revoked by its name. {next(named, 'This one is not in use.')}")
    if name not in known:
        raise NotFound(f"No key is named {name[:100]!r}. `agentq keys list` has their names.")
    _end(store, "HDEL", store.key("api_keys"), _place(name))


def revoke_tenants(store: Store, tenant: str) -> int:
    places = [_place(key.name) for key in read_all(store) if key.tenant == tenant]
    if places:
        _end(store, "HDEL", store.key("api_keys"), *places)
    return len(places)


def find(store: Store, key: str) -> KeyRecord | None:
    parts = _KEY.fullmatch(key)
    return _matching(store.command("HGET", store.key("api_keys"), parts[1]), _sha(key)) if parts else None


def log_in(store: Store, key: KeyRecord, seconds: int) -> str:
    """Gives a secret that stands for the key for so long. It is not the key, so a cookie can open the viewer alone."""
    login = f"{LOGIN_PREFIX}{_place(key.name)}_{secrets.token_hex(32)}"
    store.command("SETEX", store.key("login", _sha(login)), seconds, key.digest)
    return login


def find_login(store: Store, login: str) -> KeyRecord | None:
    if not (parts := _LOGIN.fullmatch(login)):
        return None
    reads = [("HGET", store.key("api_keys"), parts[1]), ("GET", store.key("login", _sha(login)))]
    stored, signed_in = store.commands(reads)
    return _matching(stored, signed_in.decode()) if signed_in else None


def log_out(store: Store, login: str) -> None:
    if find_login(store, login):
        _end(store, "DEL", store.key("login", _sha(login)))


def _end(store: Store, *command: str) -> None:
    from redis.exceptions import NoPermissionError  # redis-py is half of a client's import time.

    store.command(*command)
    with suppress(NoPermissionError):  # Servers also look every few seconds.
        store.command("PUBLISH", store.key("has_revoked"), "")


def _matching(stored: bytes | None, sha: str) -> KeyRecord | None:
    record = KeyRecord.model_validate_json(stored) if stored else None
    return record if record and hmac.compare_digest(record.digest, sha) else None


def _place(name: str) -> str:
    return digest(name, size=8)


def _sha(secret: str) -> str:
    return hashlib.sha256(secret.encode()).hexdigest()
