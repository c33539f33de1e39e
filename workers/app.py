"""The entry point for workers: `agentq worker -A workers.app`."""

from agentq import App
from workers.researcher import researcher
from workers.support import support
from workers.trip_planner import trip_planner

app = App(researcher, support, trip_planner)
