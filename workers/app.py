"""The entry point for workers: `agentq worker -A workers.app`."""

from agentq import App
from workers.support import support

app = App(support)
