"""Ready strategies. Each is an ordinary graph, built on the public API alone."""

from agentq.strategies.parallel import parallel_fold, parallel_map, parallel_select
from agentq.strategies.prompts import tag
from agentq.strategies.react import react
from agentq.strategies.retry import RetryResult, subgraph_with_retry
from agentq.strategies.single_run import single_run, single_run_with_history_compression
from agentq.strategies.subgraphs import subgraph
from agentq.strategies.task import Verdict, Verification, subgraph_with_task, subgraph_with_verification
from agentq.strategies.tool_loop import ToolCalls

__all__ = [
    "RetryResult", "ToolCalls", "Verdict", "Verification", "parallel_fold", "parallel_map", "parallel_select", "react",
    "single_run", "single_run_with_history_compression", "subgraph", "subgraph_with_retry", "subgraph_with_task",
    "subgraph_with_verification", "tag",
]  # fmt: skip
