"""Ready strategies. Each is an ordinary graph, which a user could have written."""

from agentq.strategies.goap import Action, goap
from agentq.strategies.parallel import parallel_fold, parallel_map, parallel_select
from agentq.strategies.plan_act_reflect import PlanActReflectAgent
from agentq.strategies.plan_act_reflect_conditions import (
    END,
    default_condition,
    stop_at_budget,
    stop_at_depth,
    stop_when_confident,
)
from agentq.strategies.plan_act_reflect_nodes import ToolNode, model_plan, model_reflect
from agentq.strategies.plan_act_reflect_state import AgentState
from agentq.strategies.planner import Planner, planner
from agentq.strategies.planner_model import model_planner
from agentq.strategies.prompts import tag
from agentq.strategies.react import react
from agentq.strategies.retry import RetryResult, subgraph_with_retry
from agentq.strategies.single_run import single_run, single_run_with_history_compression
from agentq.strategies.subgraphs import subgraph
from agentq.strategies.task import Verdict, Verification, subgraph_with_task, subgraph_with_verification
from agentq.strategies.tool_loop import ToolCalls

__all__ = [
    "END", "Action", "AgentState", "PlanActReflectAgent", "Planner", "RetryResult", "ToolCalls", "ToolNode", "Verdict",
    "Verification", "default_condition", "goap", "model_plan", "model_planner", "model_reflect", "parallel_fold",
    "parallel_map", "parallel_select", "planner", "react", "single_run", "single_run_with_history_compression",
    "stop_at_budget", "stop_at_depth", "stop_when_confident", "subgraph", "subgraph_with_retry", "subgraph_with_task",
    "subgraph_with_verification", "tag",
]  # fmt: skip
