"""Every Redis key, for Python and for the Lua scripts."""

FORMAT = 1
"""The version of what is stored. Code leaves a run in a newer format alone."""

_TEMPLATES = {
    # One run. These expire once it has ended.
    "run": "run:%s",
    "steps": "run:%s:steps",
    "events": "run:%s:events",
    "idempotency": "idempotency:%s",
    # A conversation: that of a thread, or of a run and its children.
    "history": "space:%s:history",
    "texts": "space:%s:texts",
    "thread": "thread:%s",
    "thread_line": "thread:%s:line",
    "batch": "batch:%s",
    "batch_ended": "batch:%s:ended",
    # A budget or a concurrency cap, and the steps that wait for room in it.
    "limit": "limit:%s",
    "limit_line": "limit:%s:line",
    "rate": "rate:%s",
    "pause": "pause:%s",
    "suspect": "suspect:%s",
    "memory": "memory:%s",
    # The whole namespace.
    "leases": "leases",
    "timers": "timers",
    "lanes": "lanes",
    "lane": "lane:%s",
    "windows": "windows",
    "index": "index:%s",
    "sequence": "sequence",
    "expiring": "expiring",
    "catalogue": "catalogue",
    "workers": "workers",
    "counters": "counters",
    "malformed": "malformed",
    # Channels.
    "has_events": "has-events:%s",
    "has_ended": "has-ended:%s",
}

# How kombu names the list of a queue at a priority other than 0.
PRIORITY_SEPARATOR = "\x06\x16"


class Keys:
    def __init__(self, namespace: str) -> None:
        self.namespace = namespace

    def __call__(self, name: str, *ids: str) -> str:
        return f"{self.namespace}:{_TEMPLATES[name] % ids}"


def lua() -> str:
    """The same keys as Lua functions, such as `key.run(id)`."""
    functions = (
        f"  {name} = function(id) return ARGV[1] .. ':" + template.replace("%s", "' .. id .. '") + "' end,\n"
        for name, template in _TEMPLATES.items()
    )
    return f"local FORMAT, PRIORITY_SEPARATOR = {FORMAT}, '\\6\\22'\nlocal key = {{\n{''.join(functions)}}}\n"
