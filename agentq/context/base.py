"""The context that only reads."""

from collections.abc import Callable
from functools import cached_property

from agentq.context.scope import Scope
from agentq.context.storage import ReadStorage
from agentq.core.codec import Stored
from agentq.core.run_context import RunContext, RunFacts
from agentq.files.handles import ReadFiles
from agentq.llm.messages import Message
from agentq.llm.model import ModelRequest


class ReadContext(RunContext):
    """What conditions, transforms, hooks and system prompts get."""

    def __init__(
        self,
        run: RunFacts,
        node: str,
        scope: Scope,
        load_history: Callable[[str | None], list[Message]],
        fetch: Callable[[Stored], Stored],
        next_request: Callable[["ReadContext"], ModelRequest],
        open_files: Callable[[], ReadFiles],
    ) -> None:
        super().__init__(run, node)
        self._scope = scope
        self._load_history = load_history
        self._next_request = next_request
        self._open_files = open_files
        self.storage = ReadStorage(scope.storage, fetch)

    @cached_property
    def files(self) -> ReadFiles:
        """The files of the run's tree, to read."""
        return self._open_files()

    @property
    def history(self) -> list[Message]:
        """The conversation as the model sees it. It is loaded when first read."""
        return list(self._stored_history)

    @cached_property
    def _stored_history(self) -> list[Message]:
        return self._load_history(self._scope.head)
