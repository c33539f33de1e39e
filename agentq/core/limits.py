"""The fixed limits, and the checks that refuse what is past them."""

import math
import re
from collections.abc import Callable
from contextlib import suppress
from datetime import timedelta
from typing import Any

from agentq.errors import ConfigError, InvalidInput, TooLarge

INPUT_BYTES = 8 * 1024 * 1024
VALUE_BYTES = 64 * 1024 * 1024
COMMIT_BYTES = 256 * 1024 * 1024
RUN_BYTES = 1024 * 1024 * 1024
THREAD_BYTES = 1024 * 1024 * 1024
RUN_EVENTS = 1_000_000
JOURNAL_SLOTS = 100_000
TREE_DEPTH = 50
TREE_RUNS = 100_000
JSON_DEPTH = 100
FAN_OUT = 1000
MAP_ITEMS = 50_000
NAME_LENGTH = 64
KEY_LENGTH = 256
LOOKUP_LENGTH = 65_536
METADATA_ENTRIES = 32
APPENDED_MESSAGES = 10_000
STEERS = 100
HANDOFFS = 10
MODEL_CLIENTS = 64
MESSAGE_BATCH_CALLS = 10_000
MESSAGE_BATCH_BYTES = 32 * 1024 * 1024
PRICE_DATA_BYTES = 16 * 1024 * 1024
SECRETS = 32
SECRET_BYTES = 32 * 1024
FILE_NAME_LENGTH = 512
FILE_BYTES = 1024 * 1024 * 1024
# Of one tree of runs, replaced versions included.
FILE_VERSIONS = 100_000
FOLDER_BYTES = 100 * FILE_BYTES
# Of the files that one request to a model refers to.
ATTACHED_BYTES = 32 * 1024 * 1024
ATTACHED_BYTES_AT_ONCE = 4 * ATTACHED_BYTES
# Ten years: far enough for any timer, near enough for Redis and Lua to hold it exactly.
SECONDS = 10 * 365 * 86400


class PastLimit(TooLarge):
    """Too much to store. The run whose step it is fails with `too_large`, and no other attempt is made."""


def check_name(name: str, what: str) -> str:
    """Names appear in queues, task names and paths, so they hold nothing that needs escaping."""
    if not isinstance(name, str) or not re.fullmatch(rf"[A-Za-z0-9_-]{{1,{NAME_LENGTH}}}", name):
        raise ConfigError(f"{name!r} cannot name {what}. Use 1 to {NAME_LENGTH} letters, digits, '_' or '-'.")
    return name


def check_option(owner: str, option: str, value: Any, is_valid: Callable[[Any], object], wanted: str) -> None:
    """For a number, where a value of another type makes `is_valid` raise."""
    with suppress(TypeError):
        if is_valid(value):
            return
    raise ConfigError(f"{owner} has {option}={value!r}. Use {wanted}.")


def check_timeout(owner: str, option: str, seconds: float | None) -> None:
    if seconds is not None:
        check_option(owner, option, seconds, lambda seconds: seconds > 0, "a number of seconds above 0")


def check_retries(owner: str, retries: int | None) -> None:
    check_option(owner, "retries", retries, lambda count: not math.isnan(count or 0), "a whole number")


def check_duration(given: float | timedelta, what: str) -> float:
    """A wait that users' code asks for, in seconds."""
    seconds = given.total_seconds() if isinstance(given, timedelta) else given
    with suppress(TypeError):
        if not math.isnan(seconds):
            return seconds
    raise ConfigError(f"{what} is {given!r:.100}. Give seconds or a timedelta.")


def for_a_timer(seconds: float) -> float:
    """The nearest length that a timer can have."""
    return min(max(seconds, 0), SECONDS)


def check_size(encoded: bytes, field: str) -> None:
    if len(encoded) > INPUT_BYTES:
        raise TooLarge(
            f"{field} is {len(encoded):,} bytes as JSON, and the limit is {INPUT_BYTES:,}. "
            "Store the data elsewhere and pass a reference to it.",
            field,
        )


def check_stored(size: int, limit: int, what: str) -> None:
    if size > limit:
        raise PastLimit(
            f"{what} is {size:,} bytes as JSON, and the limit is {limit:,}. "
            "Store the data elsewhere and pass a reference to it.",
            "",
        )


def check_lookup(name: object, what: str) -> None:
    """For a name that a script is given whole, and takes time over."""
    if (length := len(str(name))) > LOOKUP_LENGTH:
        raise PastLimit(f"{what} has {length:,} characters, and the limit is {LOOKUP_LENGTH:,}.", "")


def check_depth(value: Any, field: str) -> None:
    level = [value]
    for _ in range(JSON_DEPTH + 1):
        containers = {id(item): item for item in level if isinstance(item, dict | list | tuple)}.values()
        if not containers:
            return
        level = [child for item in containers for child in (item.values() if isinstance(item, dict) else item)]
    raise InvalidInput(f"{field} is nested more than {JSON_DEPTH} levels deep. Flatten it.", field)
