"""What an adapter tells the engine while a reply arrives."""

from collections.abc import Callable

from agentq.llm.messages import Usage
from agentq.llm.model import Metered, Reasoning, ReplyStream
from agentq.llm.tokens import TYPICAL

# Providers count the output only at the end, so it is estimated on the way, each time it has grown by this much.
_REPORT_CHARACTERS = 200


class Progress:
    """Passes a reply on as it comes, with what it has used so far. `counted` gives the provider's count of that."""

    def __init__(self, stream: ReplyStream, counted: Callable[[], Usage]) -> None:
        self.written = 0
        self._reported = 0
        self._counted = counted
        self._stream = stream
        self._meter = stream if isinstance(stream, Metered) else None
        self._thinker = stream if isinstance(stream, Reasoning) else None

    def text(self, delta: str) -> None:
        self._stream.text(repaired(delta))

    def reasoning(self, delta: str) -> None:
        if self._thinker:
            self._thinker.reasoning(repaired(delta))

    def wrote(self, characters: int) -> None:
        self.written += characters
        if self.written >= self._reported + _REPORT_CHARACTERS:
            self.report()

    def report(self, is_final: bool = False) -> None:
        self._reported = self.written
        if self._meter:
            used, estimate = self._counted(), 0 if is_final else TYPICAL.of_size(self.written)
            self._meter.used(used.model_copy(update={"output_tokens": max(used.output_tokens, estimate)}))


def repaired(text: str) -> str:
    """Joins surrogate pairs that were split between a stream's events, and replaces a half that is alone."""
    return text if text.isascii() else text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
