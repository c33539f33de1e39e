"""Builds the text that a chat page shows from a run's events."""

from agentq.events import Event


class ReplyText:
    def __init__(self) -> None:
        self._blocks: list[list[str]] = []
        self._open: dict[str, list[str]] = {}

    def add(self, event: Event) -> bool:
        """Whether the text has changed."""
        if event.type == "text_delta":
            if event.step not in self._open:
                self._blocks.append(self._open.setdefault(event.step, []))
            self._open[event.step].append(event.text)
            return True
        if event.type == "model_finished":
            self._open.pop(event.step, None)
        if event.type == "text_discarded" and event.step in self._open:
            self._open.pop(event.step).clear()
            return True
        return False

    def __str__(self) -> str:
        return "\n\n".join("".join(block) for block in self._blocks if block)
