"""Finds the user's app, and says where it went wrong if it does not load."""

import importlib
import importlib.util
import os
import sys
import traceback
from collections.abc import Collection
from pathlib import Path
from types import ModuleType

import agentq
from agentq.agent import Agent
from agentq.app import App
from agentq.cli import terminal
from agentq.cli.exits import Code, Stop
from agentq.errors import choices, describe
from agentq.llm import endpoints
from agentq.llm.providers import ANTHROPIC, Claude
from agentq.settings import MODEL_KEYS, load_provider_variables

_OWN_CODE = (str(Path(agentq.__file__).parent) + os.sep, str(Path(importlib.__file__).parent) + os.sep, "<frozen ")


def load(target: str) -> App:
    """The module's app, or an app of its agents if it defines none."""
    place, _, name = target.partition(":")
    load_provider_variables()
    with terminal.stdout_kept_clear():
        module = _imported(place)
    found = {key: value for key, value in vars(module).items() if isinstance(value, App | Agent)}
    if name and name not in found:
        raise Stop(f"{place} has no App or Agent in a variable {name!r}. {choices(name, found)}")
    if name or isinstance(found.get("app"), App):
        found = {name or "app": found[name or "app"]}
    apps = {id(value): value for value in found.values() if isinstance(value, App)}
    if len(apps) > 1:
        names = [key for key, value in found.items() if isinstance(value, App)]
        raise Stop(f"{place} has several apps: {', '.join(names)}. Choose one, as in {place}:{names[0]}.")
    if not found:
        raise Stop(f"{place} defines no App and no Agent. `agentq init` writes an example.")
    return next(iter(apps.values())) if apps else App(*(value for value in found.values() if isinstance(value, Agent)))


def agent_name(app: App, name: str | None) -> str:
    """A sub-agent can be named, but is never the default."""
    known: Collection[str] = app.runtime.agents
    if name is None and len(app.agents) > 1:
        raise Stop(f"The app has several agents: {', '.join(app.agents)}. Choose one with --agent.")
    if name is not None and name not in known:
        raise Stop(f"The app has no agent {name!r}. {choices(name, known)}", Code.NOT_FOUND)
    return name or next(iter(app.agents))


def warn_of_missing_key(app: App) -> None:
    """Only a warning: a graph may never call its model, and the SDK has other sources of credentials."""
    models = [model for agent in app.runtime.agents.values() for model in endpoints.known(agent.model)]
    if any(isinstance(model, Claude) and not model.api_key for model in models) and not any(
        os.environ.get(name) for name in MODEL_KEYS[ANTHROPIC]
    ):
        terminal.note("agentq: ANTHROPIC_API_KEY is not set. Put it in the environment or in .env to call Claude.")


def _imported(place: str) -> ModuleType:
    is_file = place.endswith(".py") or os.sep in place
    path = Path(place, "__init__.py") if is_file and Path(place).is_dir() else Path(place)
    if is_file and not (path.is_file() and path.suffix == ".py"):
        raise Stop(f"There is no Python file {place}. Check the path, or write a first agent with `agentq init`.")
    if not is_file and not all(place.split(".")):
        raise Stop(f"{place!r} is not a module's name. Write it as in workers.app, or give a file such as agent.py.")
    sys.path.insert(0, os.getcwd())
    try:
        return _import_file(path.resolve()) if is_file else importlib.import_module(place)
    except Exception as error:
        if not is_file and isinstance(error, ModuleNotFoundError) and f"{place}.".startswith(f"{error.name}."):
            raise Stop(
                f"No module is named {place!r}. Run this in the folder that holds it, or give its file's path."
            ) from None
        raise Stop(f"{place} could not be loaded.\n{_located(error)}") from None


def _import_file(path: Path) -> ModuleType:
    root = path.parent
    while (root / "__init__.py").is_file() and root != root.parent:
        root = root.parent
    sys.path.insert(0, str(root))
    if root != path.parent:  # By its full name, so that its relative imports work.
        return importlib.import_module(".".join(path.relative_to(root).with_suffix("").parts).removesuffix(".__init__"))
    name = f"{path.stem}_app" if path.stem in sys.modules else path.stem
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec and spec.loader
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _located(error: Exception) -> str:
    """The user's own frames, and the error."""
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if not frame.filename.startswith(_OWN_CODE)]
    problem = "".join(traceback.format_exception_only(error)) if isinstance(error, SyntaxError) else describe(error)
    return "".join([*traceback.format_list(frames), problem]).rstrip()
