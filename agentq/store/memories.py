"""Long-term memory, kept in Redis with no expiry."""

from pydantic_core import from_json

from agentq.core import limits, masking
from agentq.core.codec import Json, digest
from agentq.store import scripts
from agentq.store.store import Store


class RedisMemory:
    def __init__(self, store: Store, run_id: str) -> None:
        self._store = store
        self._run_id = run_id

    def get(self, tenant: str | None, key: str) -> Json:
        return from_json(self._store.command("HGET", self._key(tenant), masking.text(key)) or "null")

    def set(self, tenant: str | None, key: str, value: Json) -> None:
        limits.check_lookup(key, "A key of the memory")
        encoded = masking.encode(value)
        limits.check_stored(len(encoded), limits.VALUE_BYTES, "A value in the memory")
        entry = {masking.text(key): encoded.decode()}
        scripts.set_memory(self._store, run_id=self._run_id, tenant=digest(tenant, size=16), texts=entry)

    def delete(self, tenant: str | None, key: str) -> None:
        self._store.command("HDEL", self._key(tenant), masking.text(key))

    def keys(self, tenant: str | None) -> list[str]:
        return sorted(key.decode() for key in self._store.command("HKEYS", self._key(tenant)))

    def _key(self, tenant: str | None) -> str:
        return self._store.key("memory", digest(tenant, size=16))
