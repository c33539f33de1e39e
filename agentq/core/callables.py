"""Takes the functions that users give us. Each is checked where it is given, and then called in one way."""

import functools
import inspect
import re
from asyncio import CancelledError
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import aclosing, closing, suppress
from inspect import Parameter, Signature
from typing import Any, Literal

from agentq.core import threads
from agentq.core.annotations import Annotations, defining, layers, signature_of
from agentq.core.loop import on_shared_loop, resolve
from agentq.core.signals import Abandoned
from agentq.errors import ConfigError, RunFailed, choices

__all__ = ["YIELDS", "Callback", "check_cache", "check_options", "completed", "defining", "name_of", "names_context"]

YIELDS = 100_000
"""The most items that one call of a generator may give. An endless one would otherwise fill the memory."""

_POSITIONAL = (Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD)
_CACHE = type(functools.cache(len))
_ASYNC = (inspect.iscoroutinefunction, inspect.isasyncgenfunction)
_GENERATOR = (inspect.isgeneratorfunction, inspect.isasyncgenfunction)
_CONTEXT = re.compile(r"(Optional\[|Annotated\[|None \| )*(agentq[\w.]*\.)?(Tool|Read)?Context\b")


class Callback:
    """A user's function, called as `callback(ctx, *values)` whatever its own signature. It gives a finished result.

    Args:
        what: How a message begins when it speaks of the function, such as "The goal".
        values: The names of the values that it is given.
        context: Whether it must, may or cannot take the context too.
        plain: Refuses `async def`, where the caller must be quick or may be on the event loop.
        yields: Allows a generator, whose result is the list of its items.
    """

    def __init__(
        self,
        function: Any,
        what: str,
        *values: str,
        context: Literal["required", "optional", "never"] = "optional",
        plain: bool = False,
        yields: bool = False,
    ) -> None:
        self.function: Callable[..., Any] = function
        self._what = what
        forms = {"required": [("ctx", *values)], "optional": [values, ("ctx", *values)], "never": [values]}[context]
        if not callable(function):
            raise _misfit(function, what, forms)
        self.is_async, self.is_generator = _is(function, *_ASYNC), _is(function, *_GENERATOR)
        if plain and self.is_async:
            raise ConfigError(f"{what} must be a plain function, not {function!r}. Do slow or async work in a node.")
        if self.is_generator and not yields:
            raise ConfigError(f"{what} must return its result, but {function!r} yields. Use `return`.")
        check_cache(function, what)
        self._signature = _signature(function)
        found = self._signature.parameters.values() if self._signature else ()
        self.parameters = [item for item in found if item.kind in _POSITIONAL]
        """Those that can be given by position."""
        self._context: int | str | None = 0 if context == "required" else None
        """Where it takes the context: at position 0, by a keyword, or not at all."""
        if self._signature is None:
            return
        typed = [item.name for item in found if self._is_context(item.annotation)]
        if context != "never":
            self._context = _context_place(self._signature, typed, len(values), self._context)
        # A decorator may supply arguments of its own, so its wrapper's signature counts too.
        if not (self._fits(self._signature, values) or self._fits(_signature(function, wrapped=False), values)):
            raise _misfit(function, what, forms)
        for item in self._value_parameters()[: len(values)]:
            if item.name in typed or (item.name == "ctx" and self._context == 0):
                raise ConfigError(
                    f"{what} has the context where its {values[0]} belongs. "
                    f"Write `def {name_of(function)}({', '.join(forms[-1])})`."
                )

    def __call__(self, ctx: object, /, *values: Any) -> Any:
        try:
            return self._call(ctx, values)
        except (SystemExit, CancelledError) as error:
            # A step's journal does this for its own code. Elsewhere the task would end with no commit, as in a crash.
            if threads.overseer.get() or _is_for_a_signal(error):
                raise
            raise RuntimeError(f"it raised {error!r}") from error

    def _call(self, ctx: object, values: tuple[Any, ...]) -> Any:
        arguments, keywords = self._arranged(ctx, values)
        result = self.function(*arguments, **keywords)
        if inspect.iscoroutine(result) and on_shared_loop():
            result.close()
            raise ConfigError(
                f"{self._what} is async, and async code cannot wait for it here. Make it, or the node, a plain `def`."
            )
        return completed(result)

    def value_type(self, position: int = 0) -> Any:
        """The annotation of one of its values, or `...` if it has none. Raises `NameError`."""
        taken = self._value_parameters()
        return self._evaluate(taken[position].annotation) if position < len(taken) else ...

    def result_type(self) -> Any:
        """Its return annotation, or `...` if it has none. Raises `NameError`."""
        if inspect.isclass(source := defining(self.function)):
            return source
        return self._evaluate(self._signature.return_annotation) if self._signature else ...

    def _is_context(self, annotation: Any) -> bool:
        if isinstance(annotation, str):  # It may be an alias of ours, or a class of the user's that is called Context.
            with suppress(NameError):
                annotation = Annotations(self.function).evaluate(annotation, importing=False)
        return names_context(annotation)

    def _value_parameters(self) -> list[Parameter]:
        return self.parameters[self._context == 0 :]

    def _evaluate(self, annotation: Any) -> Any:
        return ... if annotation is Parameter.empty else Annotations(self.function).evaluate(annotation)

    def _arranged(self, ctx: object, values: tuple[Any, ...]) -> tuple[tuple[Any, ...], dict[str, Any]]:
        if isinstance(self._context, str):
            return values, {self._context: ctx}
        return values if self._context is None else (ctx, *values), {}

    def _fits(self, signature: Signature | None, values: tuple[str, ...]) -> bool:
        arguments, keywords = self._arranged("ctx", values)
        try:
            return signature is not None and signature.bind(*arguments, **keywords) is not None
        except TypeError:
            return False


def _is_for_a_signal(error: BaseException) -> bool:
    """A child of a prefork pool leaves by `sys.exit(signal - 256)`, from wherever the signal finds it."""
    return isinstance(error, SystemExit) and isinstance(error.code, int) and error.code < -128


def completed(result: Any) -> Any:
    """What a call comes to: a coroutine's result, or the list of what a generator yields and then returns."""
    while inspect.isawaitable(result):  # A coroutine may return another, which is as truthy as the first.
        result = resolve(result)
    if inspect.isasyncgen(result):
        gathering: Any = _gathered(result)
        return resolve(gathering)
    if not inspect.isgenerator(result):
        return result
    items: list[Any] = []
    overseer = threads.overseer.get()
    with closing(result):
        try:
            while not (overseer and overseer.abandoned):
                _add(items, next(result))
            raise Abandoned
        except StopIteration as end:
            if end.value is None:
                return items
            return [*items, end.value] if items else end.value


def name_of(function: Any) -> str:
    """A callable's own name, or that of the function inside a partial, or that of an object's class."""
    names = [getattr(layer, "__name__", None) or type(layer).__name__ for layer in layers(function)]
    return next((name for name in names if name != "partial"), "partial")


def names_context(annotation: Any) -> bool:
    """Whether an annotation is one of our contexts. It may be text, if only a type checker imports it."""
    if isinstance(annotation, str):
        return bool(_CONTEXT.match(annotation.strip("'\"").replace("typing.", "")))
    text = inspect.formatannotation(annotation)
    return "agentq." in text and names_context(text)


def check_cache(function: Any, what: str) -> None:
    """`functools.cache` would give a second call the first one's coroutine or generator, already used up."""
    for layer in layers(function):
        if isinstance(getattr(layer, "__func__", layer), _CACHE) and _is(layer.__wrapped__, *_ASYNC, *_GENERATOR):
            raise ConfigError(f"{what} is async or yields, and functools cannot cache that. Remove the cache.")


def check_options(given: Iterable[str], known: Iterable[str], owner: str) -> None:
    names = list(known)
    for option in given:
        if option not in names:
            raise ConfigError(f"{owner} has no option {option!r}. {choices(option, names)}")


def _misfit(function: object, what: str, forms: Iterable[tuple[str, ...]]) -> ConfigError:
    wanted = " or ".join(f"({', '.join(form)})" for form in forms)
    return ConfigError(f"{what} must be a function of {wanted}, and {function!r} is not.")


def _context_place(
    signature: Signature, contexts: list[str], values: int, otherwise: int | str | None
) -> int | str | None:
    """The first position if one is spare, or a keyword-only parameter that asks for the context."""
    parameters = list(signature.parameters.values())
    slots = [item for item in parameters if item.kind in _POSITIONAL]
    for item in parameters:
        typed = item.name in contexts
        if (typed or item.name == "ctx") and len(slots) > values and item is slots[0]:
            return 0
        by_keyword = item.kind is item.KEYWORD_ONLY or (item.default is not item.empty and item in slots[values:])
        if by_keyword and (typed or (item.name == "ctx" and item.default is item.empty)):
            return item.name
    if values:
        spare = sum(item.default is item.empty for item in slots) > values
    else:
        spare = any(item.kind in (*_POSITIONAL, Parameter.VAR_POSITIONAL) for item in parameters)
    return 0 if spare else otherwise


def _signature(function: Callable[..., Any], wrapped: bool = True) -> Signature | None:
    try:
        return signature_of(function, wrapped)
    except (TypeError, ValueError):  # Some built-ins, such as `str`, have none.
        return None


def _is(function: Any, *kinds: Callable[[Any], bool]) -> bool:
    """Judged from the outside, since a decorator may turn one kind of function into another."""
    return any(kind(function) or kind(type(function).__call__) for kind in kinds)


async def _gathered(generator: Any) -> list[Any]:
    items: list[Any] = []
    source: AsyncIterator[Any]
    async with aclosing(generator) as source:
        async for item in source:
            _add(items, item)
    return items


def _add(items: list[Any], item: Any) -> None:
    if len(items) == YIELDS:
        raise RunFailed(f"It yielded more than {YIELDS:,} items, which is the limit. Give fewer.", "invalid_output")
    items.append(item)
