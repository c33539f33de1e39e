"""Reads an input, or a batch of them, from an argument, a file or stdin."""

from agentq.cli.inputs.items import Hints, Item, Schema, keyed
from agentq.cli.inputs.json_text import parse
from agentq.cli.inputs.reader import read, value_of

__all__ = ["Hints", "Item", "Schema", "keyed", "parse", "read", "value_of"]
