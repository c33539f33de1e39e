"""Durable, distributed LLM agents on Celery and Redis."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from agentq.agent import Agent
    from agentq.app import App
    from agentq.budget import Budget
    from agentq.client.batch import AsyncBatch, Batch, BatchResult
    from agentq.client.client import AsyncClient, Client
    from agentq.client.run import AsyncRun, Run
    from agentq.client.thread import AsyncThread, Thread
    from agentq.client.views import Pending, RunInfo, RunSummary
    from agentq.context.base import ReadContext
    from agentq.context.context import Branch, Context
    from agentq.context.storage import StorageKey
    from agentq.context.tool import ToolContext
    from agentq.errors import (
        AgentqError,
        ConfigError,
        Conflict,
        InvalidInput,
        ModelError,
        NotFound,
        RunCancelled,
        RunFailed,
        RunWaiting,
        ToolError,
        Unavailable,
    )
    from agentq.graph.graph import Graph, Strategy
    from agentq.graph.node import Node
    from agentq.hooks import Hooks
    from agentq.llm.messages import Document, Image, Message, Reply, ToolCall, ToolResult, Usage
    from agentq.llm.model import Model, ModelRequest, ReplyStream
    from agentq.llm.providers import Claude
    from agentq.store.records import Status
    from agentq.tools.mcp import McpTools
    from agentq.tools.registry import ToolRegistry
    from agentq.tools.tool import Tool, tool

# Imported on first use, so that a service which only submits runs loads neither Celery nor a model's SDK.
_MODULES = {
    "agent": "Agent",
    "app": "App",
    "budget": "Budget",
    "client.batch": "AsyncBatch Batch BatchResult",
    "client.client": "AsyncClient Client",
    "client.run": "AsyncRun Run",
    "client.thread": "AsyncThread Thread",
    "client.views": "Pending RunInfo RunSummary",
    "context.base": "ReadContext",
    "context.context": "Branch Context",
    "context.storage": "StorageKey",
    "context.tool": "ToolContext",
    "errors": "AgentqError ConfigError Conflict InvalidInput ModelError NotFound RunCancelled RunFailed "
    "RunWaiting ToolError Unavailable",
    "graph.graph": "Graph Strategy",
    "graph.node": "Node",
    "hooks": "Hooks",
    "llm.messages": "Document Image Message Reply ToolCall ToolResult Usage",
    "llm.model": "Model ModelRequest ReplyStream",
    "llm.providers": "Claude",
    "store.records": "Status",
    "tools.mcp": "McpTools",
    "tools.registry": "ToolRegistry",
    "tools.tool": "Tool tool",
}

__all__ = [
    "Agent", "AgentqError", "App", "AsyncBatch", "AsyncClient", "AsyncRun", "AsyncThread", "Batch", "BatchResult",
    "Branch", "Budget", "Claude", "Client", "ConfigError", "Conflict", "Context", "Document", "Graph", "Hooks",
    "Image", "InvalidInput", "McpTools", "Message", "Model", "ModelError", "ModelRequest", "Node", "NotFound",
    "Pending", "ReadContext", "Reply", "ReplyStream", "Run", "RunCancelled", "RunFailed", "RunInfo", "RunSummary",
    "RunWaiting", "Status", "StorageKey", "Strategy", "Thread", "Tool", "ToolCall", "ToolContext", "ToolError",
    "ToolRegistry", "ToolResult", "Unavailable", "Usage", "tool",
]  # fmt: skip

if not TYPE_CHECKING:

    def __getattr__(name):
        for module, names in _MODULES.items():
            if name in names.split():
                globals()[name] = getattr(import_module(f"agentq.{module}"), name)
                return globals()[name]
        raise AttributeError(f"module 'agentq' has no attribute {name!r}")
