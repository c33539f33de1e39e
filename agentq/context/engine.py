"""All that a node's context needs from the engine. `engine/calls.py` provides it."""

from collections.abc import Callable, Sequence
from typing import Protocol, TypeVar

from agentq.context.base import ReadContext
from agentq.context.history import History
from agentq.context.scope import Cursor, Options, Outcome
from agentq.core.codec import Json, Stored, ValueType
from agentq.errors import RunFailed
from agentq.files.handles import Files
from agentq.llm.messages import Message, Reply, ToolCall, ToolResult
from agentq.llm.model import ModelRequest
from agentq.store.schema import Question
from agentq.tools.child_runs import ChildRuns

T = TypeVar("T")


class Engine(Protocol):
    """One attempt at one node. Its calls are recorded, and give the same results when the node is entered again."""

    @property
    def attempt_number(self) -> int: ...
    @property
    def child_runs(self) -> ChildRuns: ...

    def open_history(self, head: str | None) -> History:
        """The conversation from `head` on. Its changes are committed with the step's calls."""

    def load_history(self, head: str | None) -> list[Message]: ...

    def seal_history(self) -> None:
        """Hands the open messages to the next commit, which moves the history's head."""

    def shelve(self, value: Stored) -> Stored:
        """A stand-in for a large value of the storage, which later steps pass on unread. A small one is given back."""

    def fetch(self, value: Stored) -> Stored:
        """The value that a stand-in stands for. Any other is given back."""

    def open_files(self) -> Files: ...

    def remember(self, kind: str, request: Json, compute: Callable[[], Json]) -> Json:
        """Records what `compute` gives, which is a dict with no key `error`, or what it raises."""

    def access_memory(self, method: str, *arguments: Json) -> Json:
        """Calls this method of the agent's `MemoryStore` for the run's tenant."""

    def take_steers(self) -> None:
        """Adds to the open history the messages that were sent to steer the run since its last model call."""

    @property
    def steers_taken(self) -> int:
        """How often that has added any."""

    def steers_since(self, taken: int) -> list[Message]:
        """The messages that it has added since `steers_taken` was this number."""

    def call_model(self, ctx: ReadContext, request: ModelRequest, history: Sequence[Message], stream: bool) -> Reply:
        """Sends `request` with `history`. A replay must give the same last message: a deploy may change the rest."""

    def give_up(self, error: RunFailed) -> None:
        """Raises `error`, unless the reply that caused it is an earlier attempt's. The caller then tries again."""

    def run_tools(self, options: Options, calls: Sequence[ToolCall], parallel: bool) -> list[ToolResult]: ...

    def run_branches(self, cursors: Sequence[Cursor]) -> list[Outcome]: ...

    def sleep(self, seconds: float) -> None: ...

    def consult(self, question: Question, timeout: float | None) -> Json:
        """A person's answer, or None after the time-out."""

    def ask(self, text: str, answer: ValueType[T], timeout: float | None) -> T: ...

    def report_problem(self, text: str) -> None: ...
