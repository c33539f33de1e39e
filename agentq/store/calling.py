"""Turns a typed stub into a call of the Lua script that has its name."""

import inspect
import json
from collections.abc import Callable
from functools import cache, wraps
from typing import Annotated, Any, Concatenate, Generic, ParamSpec, TypeVar, cast, get_type_hints

from pydantic import BaseModel, BeforeValidator
from pydantic_core import from_json

from agentq.store.bundling import Bundle, bundle
from agentq.store.records import Echo, Wakeup
from agentq.store.store import NewerFormat, Store

P = ParamSpec("P")
T = TypeVar("T")
Stub = Callable[Concatenate[Store, P], T]

LuaList = Annotated[list[T], BeforeValidator(lambda items: items or [])]
"""Lua writes an empty list as {}."""


class _Reply(BaseModel, Generic[T]):
    result: T
    wakeups: LuaList[Wakeup] = []
    events: LuaList[Echo] = []


def transition(stub: Stub[P, T]) -> Stub[P, T]:
    """For a script in `lua/transitions/`. The call sends the messages that the script makes due."""
    return _caller("transitions", stub)


def query(stub: Stub[P, T]) -> Stub[P, T]:
    """For a script in `lua/queries/`, which changes nothing."""
    return _caller("queries", stub)


def _caller(folder: str, stub: Stub[P, T]) -> Stub[P, T]:
    @wraps(stub)
    def call(store: Store, /, *unused: P.args, **arguments: P.kwargs) -> T:
        script, reply_type = prepare(folder, stub)
        texts: Any = arguments.pop("texts", {})
        # Lua takes an absent field for nil, but not a null.
        given = json.dumps({name: value for name, value in arguments.items() if value is not None}, ensure_ascii=False)
        words = [store.key.namespace, given, *(word for pair in texts.items() for word in pair)]
        answer = from_json(store.evaluate(script.source, script.sha, words, writes=folder == "transitions"))
        newer = answer.get("newer_format")
        reply = (_Reply[None] if newer else reply_type).model_validate({"result": None} | answer)
        store.pass_on(reply.wakeups, reply.events)
        if newer:
            raise NewerFormat(newer)
        return cast(T, reply.result)

    return call


@cache
def prepare(folder: str, stub: Callable[..., object]) -> tuple[Bundle, type[_Reply[object]]]:
    """A stub's script and the type of its reply. Raises `TypeError` unless the two have the same parameters."""
    script, declared = bundle(folder, stub.__name__), list(inspect.signature(stub).parameters)[1:]
    if script.parameters != declared:
        raise TypeError(f"{stub.__name__}.lua takes {script.parameters}, but its stub has {declared}.")
    reply_type: Any = _Reply.__class_getitem__(get_type_hints(stub, include_extras=True)["return"])
    return script, reply_type
