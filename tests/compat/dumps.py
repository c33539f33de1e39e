"""A namespace's keys and queues as a JSON file, and back."""

import json
import re
import socket
import sys

from agentq.store import fleet
from tests.support.isolation import ROOT

_NAMESPACE = "NAMESPACE"
_YEAR = 365 * 86_400_000
_READS = {
    "string": ("GET",),
    "hash": ("HGETALL",),
    "list": ("LRANGE", 0, -1),
    "set": ("SMEMBERS",),
    "zset": ("ZRANGE", 0, -1, "WITHSCORES"),
    "stream": ("XRANGE", "-", "+"),
}


def save(store, path, ids, **beside):
    """`beside` is what the runs have outside Redis."""
    redis, keys = store.redis, {}
    for key in sorted(redis.scan_iter(f"{store.key.namespace}[:.]*")):
        kind = redis.type(key).decode()
        command, *arguments = _READS[kind]
        value = redis.eval("return redis.call(unpack(ARGV))", 0, command, key, *arguments)
        keys[key.decode()] = {"type": kind, "expires_in": redis.pttl(key), "value": value}
    text = _one_to_a_line({"made_at": fleet.now(store), "ids": ids, **beside, "keys": keys})
    text = text.replace(f"@{socket.gethostname()}", "@host").replace(f"{ROOT}/", "").replace(f"{sys.prefix}/", "")
    path.write_text(text.replace(store.key.namespace, _NAMESPACE) + "\n")


def _one_to_a_line(dump):
    def written(value):
        return json.dumps(value, separators=(",", ":"), default=bytes.decode)

    def lines(members):
        return "{\n" + ",\n".join(f"{written(name)}:{text}" for name, text in members.items()) + "\n}"

    keys = lines({key: written(stored) for key, stored in dump["keys"].items()})
    return lines({name: keys if name == "keys" else written(value) for name, value in dump.items()})


def restore(store, path, receiver=None):
    """As if the dump had been made a moment ago. Gives the dump, whose `ids` has its runs by name.

    Its webhooks go to the address `receiver`.
    """
    text = path.read_text().replace(_NAMESPACE, store.key.namespace)
    if receiver:
        text = text.replace(json.loads(text)["receiver"], receiver)
    made_at = json.loads(text)["made_at"]
    age = fleet.now(store) - made_at

    def moved(number):
        return str(int(number[0]) + age) if abs(int(number[0]) - made_at) < _YEAR else number[0]

    dump = json.loads(re.sub(r"\b[0-9]{13}\b", moved, text))
    for key, stored in dump["keys"].items():
        store.commands(_writes(key, stored["type"], stored["value"]))
        if stored["expires_in"] > 0:
            store.command("PEXPIRE", key, stored["expires_in"])
    return dump


def _writes(key, kind, value):
    match kind:
        case "string":
            return [("SET", key, value)]
        case "zset":
            return [("ZADD", key, *reversed(value))]
        case "stream":
            return [("XADD", key, id, *fields) for id, fields in value]
    return [({"hash": "HSET", "list": "RPUSH", "set": "SADD"}[kind], key, *value)]
