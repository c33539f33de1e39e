"""An exception's traceback, as the record keeps it."""

import re
import traceback
from pathlib import Path

from agentq.engine.attempt import Attempt
from agentq.errors import describe, encodable
from agentq.settings import Settings
from agentq.store.schema import Private

_CHARACTERS = 20_000
_OWN_FRAMES = 3
_PACKAGE = Path(__file__).parents[1]
# Pydantic quotes the two ends of a value that it refuses, and no mask would know a secret by those.
_REFUSED_VALUE = re.compile(r", input_value=.*(?=, input_type=)")


def keep(attempt: Attempt, error: Exception) -> None:
    """Adds it to the attempt's record, with the commit that ends the attempt."""
    settings = attempt.store.settings
    attempt.emit(Private.RAISED, {"traceback": of(error, settings)}, error=settings.redact(describe(error)))


def of(error: Exception, settings: Settings) -> str:
    """Of agentq's own frames it has only the last few. It has no local variables, and its secrets are masked."""
    told = traceback.TracebackException.from_exception(error)
    own_from = len(told.stack) - (_OWN_FRAMES if told.stack and _is_plumbing(told.stack[-1].filename) else 0)
    told.stack[:] = [frame for at, frame in enumerate(told.stack) if at >= own_from or not _is_plumbing(frame.filename)]
    text = settings.redact(encodable(_REFUSED_VALUE.sub("", "".join(told.format()))))
    if (excess := len(text) - _CHARACTERS) <= 0:
        return text
    return f"{text[: _CHARACTERS // 2]}\n[{excess:,} characters are left out here.]\n{text[-_CHARACTERS // 2 :]}"


def _is_plumbing(file: str) -> bool:
    return Path(file).is_relative_to(_PACKAGE) or Path(file).parent.parts[-2:] == ("concurrent", "futures")
