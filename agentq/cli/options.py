"""The arguments and options that several commands share."""

from __future__ import annotations

import os
import re
from contextlib import suppress
from datetime import datetime
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

import agentq
from agentq.cli.exits import Stop

if TYPE_CHECKING:
    from agentq.core.budget import Budget


class Format(StrEnum):
    TEXT = "text"
    LINES = "lines"
    JSON = "json"
    JSONL = "jsonl"
    CSV = "csv"


class DecimalMark(StrEnum):
    POINT = "point"
    COMMA = "comma"


_MODULE = "A module such as workers.app, a file such as agent.py, or either with :name after it."
_UNITS = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86400}

Module = Annotated[str | None, Argument(metavar="MODULE", help=_MODULE, show_default=False)]
ModuleOption = Annotated[str | None, Option("--app", "-A", metavar="MODULE", help=_MODULE)]
AgentName = Annotated[str | None, Option("--agent", metavar="NAME", help="Which agent, if there are several.")]
RunId = Annotated[str, Argument(metavar="RUN", help="The run's id.")]
Input = Annotated[
    str | None,
    Argument(
        metavar="INPUT", help="Text, JSON, a .json, .jsonl, .csv or .txt file, or - for stdin.", show_default=False
    ),
]
# A list, so that a second file is refused. Otherwise it would replace the first without a word.
File = Annotated[
    list[str] | None, Option("--file", "-f", metavar="PATH", help="Read the input from a file, or - for stdin.")
]
Encoding = Annotated[
    str | None, Option(metavar="NAME", help="The file's encoding if it is not Unicode, such as windows-1252.")
]
Decimal = Annotated[DecimalMark | None, Option(help="A CSV's decimal mark, where 1,250 could be either.")]
InputFormat = Annotated[Format | None, Option("--format", help="How to read the input. By default it is recognised.")]
Json = Annotated[bool, Option("--json", help="Print JSON.")]
Timeout = Annotated[float | None, Option(min=0, max=10**9, metavar="SECONDS", help="Stop waiting after this long.")]
Tenant = Annotated[str | None, Option(metavar="NAME", help="The tenant that it belongs to.")]
Metadata = Annotated[list[str] | None, Option("--metadata", "-m", metavar="KEY=VALUE", help="May be repeated.")]
Secret = Annotated[
    list[str] | None,
    Option(
        "--secret",
        metavar="NAME[=SOURCE]",
        help="A secret for the run, from the variable NAME, or from env:VARIABLE or file:PATH. May be repeated.",
    ),
]
MaxSteps = Annotated[int | None, Option(min=1, metavar="N", help="A limit on node visits, in place of the agent's.")]
By = Annotated[str | None, Option(metavar="NAME", help="Who does this, for the record. By default, your login name.")]
Limit = Annotated[int, Option(metavar="N", help="Up to 1000.")]
After = Annotated[str | None, Option(metavar="CURSOR", help="The cursor of the next page.")]
Tokens = Annotated[int | None, Option(metavar="N", help="Tokens to add.")]
Usd = Annotated[float | None, Option(metavar="DOLLARS", help="US dollars to add.")]
Concurrency = Annotated[
    int | None, Option("--concurrency", "-c", min=1, metavar="N", help="Steps at once in a worker. Default: 32.")
]
Host = Annotated[str, Option(metavar="ADDRESS", help="The address to listen on.")]
Port = Annotated[int, Option(min=1, max=65535, metavar="N", help="The port to listen on.")]


def module_of(argument: str | None, option: str | None) -> str:
    if argument and option:
        raise Stop("Name the module once: as the argument, or with -A.")
    if target := argument or option:
        return target
    raise Stop("Name the module that defines the agents, as in `-A workers.app` or `-A agent.py`.")


def who(by: str | None) -> str | None:
    import getpass

    with suppress(KeyError, OSError):  # A container's user may have no name.
        return getpass.getuser() if by is None else by
    return None


def metadata_of(pairs: list[str] | None) -> dict[str, str]:
    found: dict[str, str] = {}
    for pair in pairs or ():
        key, equals, value = pair.partition("=")
        if not equals or found.setdefault(key, value) != value:
            raise Stop(f"--metadata takes KEY=VALUE, with each key once, and got {pair!r}.")
    return found


def secrets_of(sources: list[str] | None) -> dict[str, str]:
    """A value on the command line would show in `ps` and the shell's history. No message repeats one that is."""
    found: dict[str, str] = {}
    for number, given in enumerate(sources or (), 1):
        name, equals, source = given.partition("=")
        kind, _, place = source.partition(":") if equals else ("env", "", name)
        if kind not in ("env", "file") or not place or name in found:
            raise Stop(
                "--secret takes each name once, and never the value itself, which other users could see. "
                "Write --secret NAME for the variable NAME, NAME=env:VARIABLE or NAME=file:PATH."
            )
        found[name] = os.environ.get(place, "") if kind == "env" else _secret_in(Path(place))
        if not found[name]:
            which = f"The {'variable' if kind == 'env' else 'file'} that --secret number {number} names"
            raise Stop(f"{which} is {'not set, or not exported' if kind == 'env' else 'empty'}.")
    return found


def _secret_in(path: Path) -> str:
    from agentq.core import textfile

    try:
        return textfile.decode(path.expanduser().read_bytes(), str(path)).rstrip("\r\n")
    except OSError as error:
        raise Stop(f"The secret in {path} cannot be read: {error.strerror}.") from None


def budget_of(tokens: int | None, usd: float | None) -> Budget:
    if tokens is None and usd is None:
        raise Stop("Say how much to add, with --tokens or --usd.")
    return agentq.Budget(tokens=tokens, usd=usd)


def time_of(text: str | None, option: str) -> float | datetime | None:
    """Seconds from now, or a moment. One with no offset is local time."""
    if text is None:
        return None
    if found := re.fullmatch(r"(\d+(?:\.\d+)?) ?([smhd]?)", text):
        return float(found[1]) * _UNITS[found[2]]
    with suppress(ValueError, OverflowError):
        return datetime.fromisoformat(text).astimezone()
    raise Stop(f"{option} takes a wait such as 90s, 15m, 2h or 1d, or a time such as 2030-01-31T09:00Z, not {text!r}.")
