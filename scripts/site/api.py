"""An MkDocs hook that writes the API reference's pages from what the public modules export."""

import importlib
import json

import griffe
from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files

FOLDER = "api"
MODULES = ("strategies", "nodes", "events", "testing")
# `agentq` exports too much for one page. A name goes to the page that lists the part of the package that defines it.
TOPICS = {
    "agents": ("Agents and graphs", ("agent", "app", "graph", "core.budget", "local")),
    "tools": ("Tools", ("tools",)),
    "context": ("The context", ("context", "core.run_context", "files")),
    "models": ("Models and messages", ("llm",)),
    "client": ("The client", ("client", "store")),
    "errors": ("Errors", ("errors",)),
}
# These open their pages. The rest follow in the order of their names, and the async forms last.
LEADING = ("Agent", "App", "Graph", "tool", "Context", "Claude", "ChatModel", "Fallback", "Client", "Run")
# Users meet these as attributes, results and keywords, and do not import them.
UNEXPORTED = (
    "client.options.SubmitOptions",
    "client.options.BatchOptions",
    "client.views.Page",
    "client.batch_views.BatchPage",
    "client.views.ThreadPage",
    "client.views.ThreadSummary",
    "client.views.AgentInfo",
    "client.views.BudgetInfo",
    "client.steps.Step",
    "client.steps.StepAttempt",
    "client.model_calls.ModelCall",
    "client.usage.UsageRow",
    "client.erasing.Erased",
    "store.outcomes.RunError",
    "context.llm.LLM",
    "context.environment.Environment",
    "context.storage.Storage",
    "context.memory.Memory",
    "files.handles.Files",
    "files.handles.RunFiles",
    "client.files.AsyncRunFiles",
    "local.invoking.Stream",
    "local.invoking.AsyncStream",
)
# Users do not construct these.
HANDED_OUT = {
    *("Run", "Batch", "Thread", "AsyncRun", "AsyncBatch", "AsyncThread", "Node", "Tool", "Branch", "testing.ToolMock"),
    *("Context", "ReadContext", "RunContext", "ToolContext", "Model", "ReplyStream"),
}
# What these have without a docstring is for the engine, as is all that `App` inherits.
WITH_INTERNALS = {"App", "Graph", "Node", "Tool"}


def on_files(files: Files, config: MkDocsConfig) -> Files:
    for name, content in pages().items():
        files.append(File.generated(config, f"{FOLDER}/{name}.md", content=content))
    return files


def pages() -> dict[str, str]:
    package = griffe.load("agentq")
    blocks = {topic: [f"# {title}"] for topic, (title, _) in TOPICS.items()}
    for name in sorted(importlib.import_module("agentq").__all__, key=_place):
        blocks[_topic(package[name].canonical_path)].append(_entry(name, f"agentq.{name}"))
    for path in UNEXPORTED:
        blocks[_topic(path)].append(_entry(path, path.rpartition(".")[2], merge_init_into_class=False))
    for module in MODULES:
        blocks[module] = [f"# agentq.{module}"]
        if module == "events":
            blocks[module].append(_entry("events._Event", "Fields of every event", merge_init_into_class=False))
        for name in importlib.import_module(f"agentq.{module}").__all__:
            path = f"{module}.{name}"
            # Griffe takes `strategies.react` for the module that defines the function of that name.
            path += f".{name}" if package[path].is_module else ""
            blocks[module].append(_entry(path, f"agentq.{module}.{name}", inherited_members=module != "events"))
    return {name: "\n\n".join(parts) for name, parts in blocks.items()}


def _entry(path: str, heading: str, **options: bool) -> str:
    if path in HANDED_OUT:
        options["merge_init_into_class"] = False
    if path in WITH_INTERNALS:
        options |= {"show_if_no_docstring": False, "inherited_members": path != "App"}
    labels = {"heading": heading, "toc_label": heading.rpartition(".")[2]}
    return f"::: agentq.{path}\n    options: {json.dumps(labels | options)}"


def _place(name: str) -> tuple[int, bool]:
    return (LEADING.index(name) if name in LEADING else len(LEADING)), name.startswith("Async")


def _topic(path: str) -> str:
    path = path.removeprefix("agentq.")
    for topic, (_, parts) in TOPICS.items():
        if any(path.startswith(f"{part}.") for part in parts):
            return topic
    raise LookupError(f"No page of the API reference takes agentq.{path}. Add its module to TOPICS in {__file__}.")
