"""Ready strategies. Each is an ordinary graph, built on the public API alone."""

from agentq.strategies.single_run import ToolCalls, single_run

__all__ = ["ToolCalls", "single_run"]
