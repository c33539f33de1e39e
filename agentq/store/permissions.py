"""What a fleet needs its Redis user to be allowed, and which of that the user is not."""

import json
import logging
from functools import cache

from agentq.core import redis_url
from agentq.store.store import Store

log = logging.getLogger("agentq")

Needs = list[tuple[str, list[str]]]
"""ACL rules, each with a command that is refused without it."""

# Those of the scripts, the store, the broker and the result backend, by their least number of arguments.
_COMMANDS = {
    0: "EXEC MULTI PING TIME UNWATCH PUNSUBSCRIBE UNSUBSCRIBE",
    1: "DEL EXISTS GET HGETALL HKEYS HLEN HRANDFIELD HVALS INCR LLEN PERSIST PTTL RPOP SMEMBERS TYPE "
    "UNLINK WATCH ZCARD ZPOPMIN",
    2: "BRPOP COPY EXPIRE HDEL HEXISTS HGET HMGET HSCAN HSTRLEN LINDEX LPUSH PEXPIRE PEXPIREAT RPUSH SADD SET SREM "
    "SISMEMBER SRANDMEMBER SSCAN ZMSCORE ZREM ZSCAN ZSCORE",
    3: "HINCRBY HINCRBYFLOAT HSET HSETNX LRANGE LREM LTRIM SETEX XRANGE XREVRANGE ZADD ZCOUNT ZRANGE ZRANGEBYSCORE",
    4: "XADD",
}
# It runs none of them. The check raises for a command that the server lacks or has renamed.
_REFUSED = """
local refused = {}
for number, words in ipairs(cjson.decode(ARGV[1])) do
  local known, allowed = pcall(redis.acl_check_cmd, unpack(words))
  if not (known and allowed) then refused[#refused + 1] = number - 1 end
end
return refused
"""


def lacking(store: Store) -> list[str]:
    """The ACL rules to add, such as `~unacked*` or `+brpop`."""

    def refused(needs: Needs) -> list[str]:
        numbers = store.command("EVAL", _REFUSED, 0, json.dumps([words for _, words in needs]))
        return list(dict.fromkeys(needs[number][0] for number in numbers))

    # Redis does not say whether it refuses a command or its key. So commands are tried once the keys are allowed.
    return refused(_keys_and_channels(store)) or refused(commands(store))


@cache
def warn_of_channels(namespace: str) -> None:
    """Once. Nothing is refused, since what a client stores is whole without them."""
    log.warning(
        "This Redis user may not publish. Its changes are stored whole, but a run may start late, and whoever waits "
        "for one is not told of them. Add `&%s:*` and Celery's channels to its ACL: `agentq doctor` lists them.",
        namespace,
    )


def commands(store: Store) -> Needs:
    key, channel = store.key("run", "0"), store.key("has_ended", "0")
    tried = [[name, *[key] * count] for count, names in _COMMANDS.items() for name in names.split()]
    tried += [["EVALSHA", "0", "0"], ["SCRIPT", "LOAD", ""], ["SCRIPT", "EXISTS", ""]]
    tried += [["PUBLISH", channel, ""], ["SUBSCRIBE", channel], ["PSUBSCRIBE", f"{_broadcast(store)}.pidbox"]]
    tried += [["WAIT", "0", "0"]] if store.settings.redis_replicas else []
    return [("+" + "|".join(words[: 2 if words[0] == "SCRIPT" else 1]).lower(), words) for words in tried]


def _keys_and_channels(store: Store) -> Needs:
    namespace, broadcast = store.key.namespace, _broadcast(store)
    keys = {
        f"~{namespace}*": [store.key("run", "0"), namespace, f"{namespace}.queue", f"{namespace}\x06\x163"],
        "~celery*": ["celery-task-meta-0", "celery-taskset-meta-0", "celeryev.0"],
        "~*.celery.pidbox*": ["worker.celery.pidbox", "0.reply.celery.pidbox\x06\x163"],
        "~_kombu.binding*": ["_kombu.binding.celery.pidbox", "_kombu.binding_permanent.0", "_kombu.binding_deadlines"],
        "~unacked*": ["unacked", "unacked_index", "unacked_mutex"],
    }
    channels = {
        f"&{namespace}:*": [store.key("has_ended", "0"), store.key("has_events", "0"), f"{namespace}:replicas"],
        "&celery-task-meta-*": ["celery-task-meta-0"],
    }
    return [
        # RPOP both reads and writes.
        *((rule, ["RPOP", name]) for rule, names in keys.items() for name in names),
        *((rule, ["PUBLISH", name, ""]) for rule, names in channels.items() for name in names),
        # A subscription to a pattern needs a rule with that very pattern.
        *((f"&{pattern}", ["PSUBSCRIBE", pattern]) for pattern in (f"{broadcast}.pidbox", f"{broadcast}ev/*")),
    ]


def _broadcast(store: Store) -> str:
    """How the channels of Celery's remote control and events begin."""
    return f"/{redis_url.parse(store.settings.redis_url).db}.celery"
