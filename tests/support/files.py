"""Looks at what is really at `files_url` and in Redis."""

from pathlib import Path


def stored(client):
    """The bytes of everything in a client's namespace, at a `files_url` that is a folder."""
    settings = client._core.settings
    try:
        return sorted(path.read_bytes() for path in Path(settings.files_url, settings.namespace).glob("*/*"))
    except FileNotFoundError:  # It is being removed.
        return stored(client)


def in_redis(client):
    """Every hash and stream of its namespace, as one text."""
    redis, found = client._core.store.redis, []
    for kind, read in {"hash": redis.hgetall, "stream": redis.xrange}.items():
        found += [read(key) for key in redis.scan_iter(f"{client._core.settings.namespace}:*", 5000, kind)]
    return repr(found).encode()
