"""Decides what an input is: text, JSON or a table, and one job or a batch."""

import re
from typing import Any

from agentq.cli import terminal
from agentq.cli.exits import Stop
from agentq.cli.inputs import json_text, sources, tables
from agentq.cli.inputs.items import Hints, Item, Schema, fits
from agentq.cli.options import Format


def read(argument: str | None, files: list[str] | None, schema: Schema, hints: Hints) -> Item | list[Item]:
    """What the argument, `--file` or stdin holds. A list is a batch."""
    source = sources.find(argument, files or [], schema, hints)
    name, text, batch = source.name, source.text, hints.batch
    if source.is_typed and hints.format is None and not batch:
        return Item(value_of(text, schema, name), "")
    if json_text.GAP.fullmatch(text):
        raise Stop(f"{name} is empty.")
    match format := _format(source, schema, hints, is_argument=argument is not None):
        case Format.TEXT:
            item = Item(text.removesuffix("\n"), name)
            return [item] if batch else item
        case Format.CSV:
            items = tables.read(text, name, schema, hints)
        case Format.LINES:
            items = [Item(line, f"{name}, line {number}") for number, line in json_text.lines(text)]
        case _ if json_text.is_json_lines(text):
            numbered = json_text.lines(text)
            items = [Item(json_text.parse(line, name, number), f"{name}, line {number}") for number, line in numbered]
        case _:
            with json_text.explained(text, name):
                items = [Item(value, f"{name}, line {line}") for line, value in json_text.values(text)]
            if len(items) == 1 and not (format is Format.JSONL and fits(items[0].value, schema)):
                return _document(items[0].value, text, name, schema, batch)
    if batch is False and len(items) > 1:
        raise Stop(f"{name} holds {len(items):,} inputs, and one is wanted. `agentq submit` makes a batch of them.")
    return items[0] if batch is False else items


def value_of(text: str, schema: Schema, name: str) -> Any:
    """What was typed: text where the schema takes text, and otherwise JSON."""
    is_text = fits(text, schema)
    try:
        value = json_text.parse(text, name)
    except Stop:
        if is_text or not text.lstrip().startswith(("{", "[")):
            return text  # If it does not fit, the schema's complaint says more than the parser's.
        raise
    return text if is_text and not (isinstance(value, dict | list) and fits(value, schema)) else value


def _format(source: sources.Source, schema: Schema, hints: Hints, is_argument: bool) -> Format:
    if hints.format or hints.column:
        return hints.format or Format.CSV
    takes_text = fits("text", schema)
    if source.format is Format.CSV and takes_text:
        # A table can also be what the agent is asked about.
        if hints.batch is False:
            return Format.TEXT
        if not (is_argument or hints.batch or tables.has_header(source.text, schema, hints)):
            terminal.note(f"{source.name} is sent whole, as one prompt. For a run for each row, add --column NAME.")
            return Format.TEXT
    if source.format:
        return source.format
    found = _recognised(source.text, schema, hints.batch)
    # Lines of prose have commas too, so only a key tells that they are rows.
    may_be_table = found is not Format.JSONL and (hints.key or not takes_text)
    return Format.CSV if may_be_table and tables.has_header(source.text, schema, hints) else found


def _recognised(text: str, schema: Schema, batch: bool | None) -> Format:
    if json_text.is_json_lines(text):
        return Format.JSONL
    if not text.lstrip().startswith(("{", "[", '"')):
        return Format.LINES if batch and fits("text", schema) else Format.TEXT if fits(text, schema) else Format.JSON
    if batch or not fits(text, schema):
        return Format.JSON
    try:
        first, *more = (value for _, value in json_text.values(text))
    except (ValueError, RecursionError):
        # Prose can begin with a bracket, but it is a broken array that begins like this.
        return Format.JSON if re.match(r'\s*\[\s*[{"]', text) else Format.TEXT
    return Format.JSON if more or isinstance(first, list) or fits(first, schema) else Format.TEXT


def _document(value: Any, text: str, name: str, schema: Schema, batch: bool | None) -> Item | list[Item]:
    whole = Item(value, name)
    if batch is False or not isinstance(value, list):
        return [whole] if batch else whole
    # An agent that takes a prompt also takes a list of its parts, but a file of texts is a file of prompts.
    are_prompts = fits("text", schema) and all(isinstance(item, str) for item in value)
    if batch is None and not are_prompts and fits(value, schema):
        if value and all(fits(item, schema) for item in value):
            raise Stop(f"{name} holds an array, which this agent also takes as one input. Add --batch or --single.")
        return whole
    if not value:
        raise Stop(f"{name} holds an empty array.")
    members = enumerate(json_text.values(text, json_text.ARRAY_GAP), 1)
    return [Item(item, f"{name}, line {line} (item {number})") for number, (line, item) in members]
