import json

from redis import Redis

ENDED = ("succeeded", "failed", "cancelled")
SHARED = (
    "index:",
    "sequence",
    "expiring",
    "catalogue",
    "workers",
    "counters",
    "prices",
    "message-batch",  # It outlasts its cancelled runs, until the provider has ended it.
    "malformed",
    "memory:",
    "lanes",
    "files:",
    "folders",
    "clock",
    "archiving",
    "catching-up",
    "removals",
    "api-keys",
    "archived-threads",
)
WHILE_BUSY = (
    *("leases", "windows", "with-secrets", "timers", "lane:", "lines"),
    *(f"limit:{kind}:" for kind in ("tenant", "tool", "window", "group", "model", "trial")),
)


def keys_without_expiry(store):
    """The keys that would stay for ever although no unfinished run needs them."""
    prefix, redis = f"{store.key.namespace}:", store.redis
    names = [key.decode() for key in redis.scan_iter(f"{prefix}*", count=5000)]
    run_keys = [key for key in names if key.startswith(f"{prefix}run:") and key.count(":") == 2]
    # One transaction, so that a run which ends meanwhile is not seen half-way.
    answers = store.commands([*(("HGET", key, "record") for key in run_keys), *(("PTTL", key) for key in names)])
    records = [json.loads(record) for record in answers[: len(run_keys)] if record]
    lasting = [key.removeprefix(prefix) for key, ttl in zip(names, answers[len(run_keys) :], strict=True) if ttl == -1]
    unfinished = [run for run in records if run["status"] not in ENDED]
    needed = {run.get(field) for run in unfinished for field in ("id", "space", "batch", "idempotency")} - {None}
    busy = unfinished or any(run.get("notices") for run in records)
    allowed = SHARED + (WHILE_BUSY if busy else ())
    return [key for key in lasting if not key.startswith(allowed) and not needed & set(key.split(":"))]


def remove_keys(settings):
    """Of a namespace that is done with. Each later scan would otherwise walk them."""
    with Redis.from_url(settings.redis_url) as redis:
        if keys := redis.keys(f"{settings.namespace}:*"):
            redis.unlink(*keys)
