"""Lets the messages that were sent to a busy thread with `if_busy="steer"` join its run before a model call."""

from agentq.context.history import History
from agentq.context.scope import Scope
from agentq.core.codec import Json
from agentq.engine import screening
from agentq.engine.journal import Journal
from agentq.llm.messages import Message
from agentq.store import runs, steers
from agentq.store.records import Claim
from agentq.store.schema import Private

_KIND = "steer"


class Steering:
    """It takes a slot of the journal only where a steer joined, so that no other run's slots move."""

    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._attempt = journal.attempt
        self._has_looked = False
        self.moves: list[tuple[str | None, str | None]] = []
        """The history's head before and after, for each time that steers joined."""

    def take(self) -> None:
        journal, playback = self._journal, self._attempt.runtime.playback
        if not (journal.in_main_line and (self._attempt.claim.run.in_thread or playback) and journal.history):
            return
        # Each attempt at the call may have taken some.
        while journal.comes_next(_KIND):
            self._move(journal.history, journal.remember(_KIND, None, dict)["head"])
        batched = self._attempt.claim.step.batched
        # A request that is in a Message Batch has been made already, and is paid for. It names the slot after its own.
        if journal.replaying or (batched and batched.slot == journal.next_slot + 1):
            return
        if playback:
            self._play(journal.history, playback.steers(self._attempt.claim))
        elif self._may_wait() and (taken := journal.remember_if_stored(_KIND, self._store)):
            before = len(journal.history.messages)
            self._move(journal.history, taken["head"])
            joined = {"value": {"messages": journal.history.messages[before:]}}
            self._attempt.emit(Private.REMEMBERED, joined, slot=journal.next_slot - 1, asked=_KIND)

    def _move(self, history: History, head: str) -> None:
        self.moves.append((history.head, head))
        history.move_to(head)

    def _play(self, history: History, messages: list[Message]) -> None:
        def join() -> Json:
            before = history.head
            history.append(messages)
            self._journal.seal()
            self.moves.append((before, history.head))
            return {"head": history.head}

        if messages:
            self._journal.remember_value(_KIND, None, join)

    def _may_wait(self) -> bool:
        """A claim of a moment ago says so, which spares the usual node a round trip."""
        attempt, is_first, self._has_looked = self._attempt, not self._has_looked, True
        if is_first and attempt.is_fresh:
            return attempt.claim.run.steered
        return runs.load(attempt.store, attempt.claim.run.id).steered

    def _store(self, slot: int, asked: str) -> Json:
        assert self._journal.history
        head, attempt = self._journal.history.head, self._attempt
        run = runs.load(attempt.store, attempt.claim.run.id)
        screened = {
            steer.run.sequence: screening.message_of(attempt.runtime, steer, run)
            for steer in steers.waiting_for(attempt.store, run)
        }
        taken = attempt.commit(lambda progress: attempt.committer.take_steers(progress, slot, asked, head, screened))
        return taken.head and {"head": taken.head}


def keeping_steers(claim: Claim, scope: Scope) -> Scope:
    """The scope to go on with after a failed node. Its messages are dropped, but only back to its last steer."""
    heads = [value["head"] for _, (asked, value) in sorted(claim.journal.items()) if asked.startswith(f"{_KIND} ")]
    return scope.model_copy(update={"head": heads[-1]}) if heads else scope
