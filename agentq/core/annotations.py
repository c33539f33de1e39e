"""Reads the types of a user's callable, wherever their names were defined."""

import ast
import functools
import inspect
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from types import SimpleNamespace
from typing import Any, get_origin, get_type_hints


def layers(function: Any) -> Iterator[Any]:
    """The callable, and then what each partial or decorator around it calls."""
    yield function
    if isinstance(function, functools.partial):
        yield from layers(function.func)
    elif not inspect.isclass(function) and hasattr(function, "__wrapped__"):
        yield from layers(function.__wrapped__)


def defining(function: Callable[..., Any]) -> Any:
    """The function or class whose source describes a partial, a decorated function or a callable object."""
    *_, inner = layers(function)
    return inner if inspect.isroutine(inner) or inspect.isclass(inner) else inspect.unwrap(type(inner).__call__)


def signature_of(function: Callable[..., Any], wrapped: bool = True) -> inspect.Signature:
    """Python 3.14 evaluates annotations when they are read. If one fails, all are text, as postponed ones are."""
    if sys.version_info >= (3, 14):
        from annotationlib import Format

        try:
            return inspect.signature(function, follow_wrapped=wrapped)
        except NameError:
            return inspect.signature(function, follow_wrapped=wrapped, annotation_format=Format.STRING)
    return inspect.signature(function, follow_wrapped=wrapped)


class Annotations:
    """Evaluates a callable's annotations one at a time, so that one which nobody needs cannot fail the others."""

    def __init__(self, function: Callable[..., Any]) -> None:
        source = defining(function)
        self._module = sys.modules.get(getattr(source, "__module__", ""))
        self._globals: dict[str, Any] = getattr(source, "__globals__", None) or getattr(self._module, "__dict__", {})
        self.local_names = _class_names(function) | _names_around(source, self._globals)

    def evaluate(self, annotation: Any, importing: bool = True) -> Any:
        """Raises `NameError` for a name that is not defined, even after the imports that only a type checker runs."""
        holder: Any = SimpleNamespace(__annotations__={"value": annotation})
        while True:
            try:
                return get_type_hints(holder, self._globals, self.local_names, include_extras=True)["value"]
            except NameError as error:
                if not (importing and error.name and error.name not in self.local_names and self._import(error.name)):
                    raise NameError(
                        f"{error}. Define or import it above the function, at the top level of its module"
                    ) from None
            except (AttributeError, SyntaxError, TypeError) as error:
                raise NameError(f"{annotation!r} is not a type ({error})") from None

    def _import(self, name: str) -> bool:
        """Runs the one import under `if TYPE_CHECKING:` that gives this name, and tells whether it did."""
        found = {"__package__": self._globals.get("__package__"), "__name__": self._globals.get("__name__")}
        with suppress(ImportError, OSError, TypeError):  # A circle of imports, or a module with no source.
            for statement in _deferred_imports(inspect.getsource(self._module)):  # type: ignore[arg-type]
                statement.names = [item for item in statement.names if name == (item.asname or item.name).split(".")[0]]
                if statement.names:
                    exec(compile(ast.Module([statement], []), "<annotation>", "exec"), found)
        if name in found:
            self.local_names[name] = found[name]
        return name in found


def _deferred_imports(source: str) -> Iterator[ast.Import | ast.ImportFrom]:
    for block in ast.parse(source).body:
        if isinstance(block, ast.If) and ast.unparse(block.test).endswith("TYPE_CHECKING"):
            yield from (item for item in block.body if isinstance(item, ast.Import | ast.ImportFrom))


def _class_names(function: Any) -> dict[str, Any]:
    """The types that are nested in the class of a bound method or a callable object."""
    names: dict[str, Any] = {}
    for layer in layers(function):
        owner = getattr(layer, "__self__", layer)
        for kind in reversed((owner if inspect.isclass(owner) else type(owner)).__mro__):
            names |= _types(vars(kind))
    return names


def _names_around(source: Any, module_names: dict[str, Any]) -> dict[str, Any]:
    """The names of the functions and class bodies that define `source`: what it closes over, and all if they still run.

    A postponed annotation is only text, so Python keeps no other trace of a local class that it names.
    """
    names: dict[str, Any] = {}
    frame = inspect.currentframe()
    while frame := frame and frame.f_back:
        code = frame.f_code
        if frame.f_globals is module_names and getattr(source, "__qualname__", "").startswith(f"{code.co_qualname}."):
            names = (dict if code.co_flags & inspect.CO_OPTIMIZED else _types)(frame.f_locals) | names
    if hasattr(source, "__closure__"):
        for name, cell in zip(source.__code__.co_freevars, source.__closure__ or (), strict=True):
            with suppress(ValueError):  # It has no value yet.
                names[name] = cell.cell_contents
    return names


def _types(names: Any) -> dict[str, Any]:
    """A class's other members are left out, or a method called `list` would hide the type."""
    return {name: value for name, value in names.items() if isinstance(value, type) or get_origin(value)}
