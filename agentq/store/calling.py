"""Turns a typed stub into a call of the Lua script that has its name."""

import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache, wraps
from itertools import chain
from typing import Annotated, Any, Concatenate, Generic, ParamSpec, TypeVar, cast, get_type_hints

from pydantic import BaseModel, BeforeValidator
from pydantic_core import from_json, to_json

from agentq.core import limits
from agentq.store import bundling, permissions
from agentq.store.records import Echo, Wakeup
from agentq.store.store import NewerFormat, Store

P = ParamSpec("P")
T = TypeVar("T")
Stub = Callable[Concatenate[Store, P], T]

_PAGE_BYTES = 2_000_000
_PAGE_TEXTS = 2000
_PAGE_CHORES = 100

LuaList = Annotated[list[T], BeforeValidator(lambda items: items or [])]
"""Lua writes an empty list as {}."""


_stubs: list[tuple[str, Callable[..., object]]] = []


class _Reply(BaseModel, Generic[T]):
    result: T
    wakeups: LuaList[Wakeup] = []
    events: LuaList[Echo] = []
    chores: LuaList[str] = []


def transition(stub: Stub[P, T]) -> Stub[P, T]:
    """For a script in `lua/transitions/`. The call sends the messages that it makes due, and does its chores."""
    return _caller("transitions", stub)


def query(stub: Stub[P, T]) -> Stub[P, T]:
    """For a script in `lua/queries/`, which changes nothing."""
    return _caller("queries", stub)


def prepare_all() -> None:
    """Builds the program and the type of each reply, which would otherwise be done at a first call."""
    bundling.program()
    for folder, stub in _stubs:
        prepare(folder, stub)


def _caller(folder: str, stub: Stub[P, T]) -> Stub[P, T]:
    _stubs.append((folder, stub))

    @wraps(stub)
    def call(store: Store, /, *unused: P.args, **arguments: P.kwargs) -> T:
        reply = _evaluate(store, folder, stub, arguments)
        chores = reply.chores
        while chores:
            # The newest first, which keeps the list short.
            chores, names = chores[:-_PAGE_CHORES], chores[-_PAGE_CHORES:]
            chores += _evaluate(store, "transitions", carry_on, {"names": names}).chores
        return cast(T, reply.result)

    return call


# These two scripts serve the others, so their stubs are here.


def carry_on(store: Store, *, names: Sequence[str]) -> None: ...


def stage(store: Store, *, run_id: str, is_fork: bool, history: Mapping[str, str], texts: Mapping[str, str]) -> None:
    """Stores texts ahead of the script that refers to them, in pages. A fork has a page of history too."""
    for page in _pages(texts):
        _evaluate(
            store, "transitions", stage, {"run_id": run_id, "is_fork": is_fork, "history": history, "texts": page}
        )
        history = {}


def _pages(texts: Mapping[str, str]) -> Iterator[dict[str, str]]:
    """At least one."""
    page: dict[str, str] = {}
    size = 0
    for name, text in texts.items():
        if page and (size + len(text) > _PAGE_BYTES or len(page) == _PAGE_TEXTS):
            yield page
            page, size = {}, 0
        page[name] = text
        size += len(text)
    yield page


def _evaluate(store: Store, folder: str, stub: Callable[..., object], arguments: dict[str, Any]) -> _Reply[Any]:
    reply_type = prepare(folder, stub)
    texts = arguments.pop("texts", {})
    # Lua takes an absent field for nil, but not a null.
    given = to_json({name: value for name, value in arguments.items() if value is not None})
    if commit := arguments.get("commit"):
        size = sum(map(len, texts.values()))
        limits.check_stored(len(given) + size, limits.COMMIT_BYTES, "What one step stores at once")
        if size > _PAGE_BYTES or len(texts) > _PAGE_TEXTS:
            stage(store, run_id=commit["run"], is_fork=False, history={}, texts=texts)
            texts = {}
    words: list[str | bytes] = [f"{folder}/{stub.__name__}", store.key.namespace, given, *chain(*texts.items())]
    answer = from_json(store.evaluate(words, writes=folder == "transitions"))
    newer = answer.get("newer_format")
    reply = (_Reply[None] if newer else reply_type).model_validate({"result": None} | answer)
    if answer.get("could_not_publish"):
        permissions.warn_of_channels(store.key.namespace)
    store.pass_on(reply.wakeups, reply.events)
    if newer:
        raise NewerFormat(newer)
    return reply


@cache
def prepare(folder: str, stub: Callable[..., object]) -> type[_Reply[object]]:
    """The type of a stub's reply. Raises `TypeError` unless its script has the same parameters."""
    taken, declared = bundling.parameters(f"{folder}/{stub.__name__}"), list(inspect.signature(stub).parameters)[1:]
    if taken != declared:
        raise TypeError(f"{stub.__name__}.lua takes {taken}, but its stub has {declared}.")
    return cast(type[_Reply[object]], _Reply.__class_getitem__(get_type_hints(stub, include_extras=True)["return"]))
