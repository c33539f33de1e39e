"""A step's journal. Each context call takes the next slot, and a step that is entered again reads them back."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any, NoReturn, TypeVar

from agentq.context.history import History
from agentq.core import masking
from agentq.core.codec import Json, digest
from agentq.core.loop import on_shared_loop
from agentq.core.signals import Misfit, Signal
from agentq.engine import caught
from agentq.engine.attempt import Attempt
from agentq.engine.rewording import Fits, Rewordings, about, request_of
from agentq.errors import ConfigError, RunFailed
from agentq.store import histories
from agentq.store.records import Child, HistoryEntry, NewEvent
from agentq.store.schema import Private

T = TypeVar("T")

# Slot 0 is for what a `before_` hook made of the input, so that adding a hook moves no other slot.
_FIRST_SLOT = 1
_REWORDED_AT_ONCE = 200
# A journal goes when its step ends. The run's record keeps what any other kind of call gave, for `testing.replay`.
_KEPT_ELSEWHERE = ("model", "files.")


@dataclass(eq=False)
class Suspend(Signal):
    """Start these steps, and enter this one again when all have ended."""

    children: Sequence[Child]
    in_sequence: bool = False
    concurrency: int = 0
    """For the child runs of a map: how many may be under way at once."""


class Journal:
    def __init__(self, attempt: Attempt, version: str, in_main_line: bool = False) -> None:
        self.attempt = attempt
        self.history: History | None = None
        self.only_once = False
        """Its code must not be entered again."""
        self._retry_slot: int | None = None
        self._version = version
        self.in_main_line = in_main_line
        self._recorded = attempt.claim.journal
        self._end = max(self._recorded, default=0) + 1
        self._next = _FIRST_SLOT
        self._caught: list[tuple[int, str, Json]] = []
        self._sealed: list[HistoryEntry] = []
        self._stopped: BaseException | None = None
        self._busy = False
        self._rewordings = Rewordings(self._recorded)

    @property
    def replaying(self) -> bool:
        return self._next < self._end

    @property
    def next_slot(self) -> int:
        return self._next

    @property
    def is_inside_a_call(self) -> bool:
        return self._busy

    def comes_next(self, kind: str) -> bool:
        """Whether an earlier attempt recorded a call of this kind at this point."""
        return self._next in self._recorded and self._recorded[self._next][0].startswith(f"{kind} ")

    def emit(self, type: str, /, **data: Any) -> None:
        if not self.replaying:
            self.attempt.emit(type, **data)

    def run(self, code: Callable[[], T]) -> T:
        """Runs users' code. A suspension stands even if that code catches it, or an exception group wraps it."""
        try:
            result = code()
        except BaseException as error:
            if self._stopped is not None:
                raise self._stopped from None
            if isinstance(error, Exception) and self._retry_slot == self._next and not self.replaying:
                self.supersede(self._next, "retry")
            if isinstance(error, Exception):
                self._keep_rewordings()
            if isinstance(error, Exception | Signal):
                raise
            raise RuntimeError(f"it raised {error!r}") from error
        if self._stopped is not None:
            raise self._stopped
        return result

    def check_replayed(self) -> None:
        if self.replaying:
            self._mismatch("it ended before asking for all that it had asked for")
        self._keep_rewordings()

    def entry(self, compute: Callable[[], Json]) -> Json:
        """The step's input as its hooks left it."""
        if 0 not in self._recorded:
            self._recorded[0] = ("entry", masking.value(compute()))
            self._record(0, *self._recorded[0])
        return self._recorded[0][1]

    def remember_value(self, kind: str, request: Json, compute: Callable[[], Json], fits: Fits | None = None) -> Json:
        slot, asked = self._take(kind, request, fits)
        if slot in self._recorded:
            return self._recorded[slot][1]
        self._busy = True
        try:
            value = masking.value(compute())  # As a replay will have it.
        except Signal as signal:
            self.stop(signal)
        finally:
            self._busy = False
        self._record(slot, asked, value)
        return value

    def is_repeat(self, name: str) -> bool:
        """Records that the step got this far, and tells whether an earlier attempt did."""
        repeat = self._next in self._recorded
        self.remember_value("mark", name, lambda: None)
        return repeat

    def supersede(self, slot: int, kind: str) -> None:
        """With the next commit, puts an empty entry of this kind in the place of one that must not be acted on."""
        with self.attempt.progress() as progress:
            progress.entries.append((slot, _label(kind, None), {}))

    def give_up(self, error: RunFailed) -> None:
        """Raises `error`, unless the reply that caused it is an earlier attempt's. The caller then tries again."""
        retried = self._next - 1 in self._recorded

        def decide() -> Json:
            if not retried:
                raise error
            return {}

        self.remember("give_up", error.code, decide)

    def raise_unless_retried(self, error: Exception) -> None:
        """Raises `error`, unless an earlier attempt failed right after it. The caller then tries again."""
        slot, asked, playback = self._next, _label("retry", None), self.attempt.runtime.playback
        if self.comes_next("retry"):
            self._take("retry", None)
            if not self.replaying:
                self.attempt.emit(Private.REMEMBERED, {"value": {}}, slot=slot, asked=asked)
        elif playback and playback.remembered(self.attempt.claim, slot, asked) is not None:
            self.remember_value("retry", None, dict)
        else:
            self._retry_slot = self._next
            raise error

    def seal(self) -> None:
        """Hands the history's open messages to the next commit. Those of a replay wait for its end."""
        if self.history is None:
            return
        if entry := self.history.seal():
            self._sealed.append(entry)
        if self.replaying:
            self.attempt.check_wanted()
            return
        self.hand_over_history()
        if self.in_main_line:
            with self.attempt.progress() as progress:
                progress.head = self.history.head

    def hand_over_history(self) -> None:
        """Gives the next commit the sealed entries that Redis may lack."""
        if not self._sealed:
            return
        entries = histories.without_stored(self.attempt.store, self.attempt.claim.run.space, self._sealed)
        with self.attempt.progress() as progress:
            progress.history += entries
        self._sealed = []

    def remember(self, kind: str, request: Json, compute: Callable[[], Json], fits: Fits | None = None) -> Json:
        """`compute` gives a dict with no key `error`, or raises. With `fits`, a deploy may reword the request."""

        def noting_errors() -> Json:
            slot, asked = self._next - 1, _label(kind, request)
            is_kept = not kind.startswith(_KEPT_ELSEWHERE)
            playback = self.attempt.runtime.playback if is_kept else None
            if playback and (played := playback.remembered(self.attempt.claim, slot, asked)) is not None:
                return played
            try:
                value = compute()
            except Exception as error:
                # Recorded only if the node goes on, so that retrying a step that this failed makes the call again.
                kept = {"error": caught.keep(error, self.attempt.store.settings)}
                self._caught.append((slot, asked, kept))
                if is_kept:
                    self.attempt.emit(Private.REMEMBERED, {"value": kept}, slot=slot, asked=asked)
                raise
            if is_kept:
                data = {"slot": slot, "asked": asked}
                self.attempt.with_next_entry.append(NewEvent(Private.REMEMBERED, data, record={"value": value}))
            return value

        if "error" in (recorded := self.remember_value(kind, request, noting_errors, fits)):
            raise caught.rebuild(**recorded["error"])
        return recorded

    def remember_if_stored(self, kind: str, store: Callable[[int, str], Json]) -> Json:
        """For a call that is seldom made. If `store` writes the slot, in a commit of its own, it gives the value."""
        self._check_may_call(kind)
        self.seal()
        self._keep_caught()
        self._keep_rewordings()
        if value := store(self._next, asked := _label(kind, None)):
            self._recorded[self._next] = (asked, value)
            self._next += 1
        return value

    def wait_for(
        self,
        kind: str,
        requests: Sequence[Json],
        make: Callable[[], list[Child]],
        in_sequence: bool = False,
        concurrency: int = 0,
        fits: Fits | None = None,
        subjects: Sequence[str] = (),
    ) -> list[Json]:
        """The results of the steps that `make` gives. The first time, it starts them and suspends this step.

        With `subjects`, one for each request, a deploy may reword only a request whose subject stays the same.
        """
        places = [self._take(kind, request, fits, subject) for request, subject in zip_longest(requests, subjects)]
        self._rewordings.tell_as_one(slot for slot, _ in places)
        if all(slot in self._recorded for slot, _ in places):
            return [self._recorded[slot][1] for slot, _ in places]
        if any(slot in self._recorded for slot, _ in places):
            self._mismatch(f"it asks for more of {kind} than it did")
        try:
            started = make()
        except Signal as signal:
            self.stop(signal)
        for child, (slot, asked) in zip(started, places, strict=True):
            child.step.id, child.step.slot, child.step.asked = f"{self.attempt.claim.step.id}.{slot}", slot, asked
        return self.stop(Suspend(started, in_sequence, concurrency))

    def _check_may_call(self, kind: str) -> None:
        if self._stopped is not None:
            raise self._stopped
        if on_shared_loop():
            raise ConfigError(
                f"This {kind} call would block every async node. Await its async form, whose name begins with `a`, "
                "such as `await ctx.llm.acall(...)` or `await ctx.asleep(...)`, or make the node a plain `def`."
            )
        if self._busy:
            raise ConfigError(f"A {kind} call cannot be made inside another context call, such as once(). Move it out.")

    def _take(self, kind: str, request: Json, fits: Fits | None = None, subject: str | None = None) -> tuple[int, str]:
        self._check_may_call(kind)
        self.seal()
        slot, asked = self._next, about(_label(kind, request), subject)
        self._next += 1
        if slot not in self._recorded:
            if self._rewordings.has_given_away(asked):
                self._mismatch(f"context call {slot} ({kind}) used to come earlier")
            self._keep_rewordings()
            self.hand_over_history()
        elif request_of(before := self._recorded[slot][0]) != request_of(asked):
            was = before.partition(" ")[0]
            change = f"({kind}) now asks for something else" if was == kind else f"was {was} and is now {kind}"
            if not (fits and was == kind and self._code_has_changed and self._rewordings.accept(slot, asked, fits)):
                self._mismatch(f"context call {slot} {change}")
        return slot, asked

    @property
    def _code_has_changed(self) -> bool:
        return self.attempt.claim.step.code != self._version

    def _keep_rewordings(self) -> None:
        """Only once the whole journal has fitted, so that a step which is held stays as the old code left it."""
        for count, (slot, asked) in enumerate(() if self.replaying else self._rewordings.take().items(), 1):
            with self.attempt.progress() as progress:
                progress.entries.append((slot, asked, self._recorded[slot][1]))
                if self._rewordings.needs_event(slot):
                    self.attempt.emit("reply_kept", call=slot, kind=asked.partition(" ")[0])
            if count % _REWORDED_AT_ONCE == 0:
                self.attempt.commit(self.attempt.committer.record)

    def _record(self, slot: int, asked: str, value: Json) -> None:
        self._keep_caught()
        with self.attempt.progress() as progress:
            progress.entries.append((slot, asked, value))
            progress.events += self.attempt.with_next_entry
            self.attempt.with_next_entry.clear()
        self.attempt.commit(self.attempt.committer.record)
        self.attempt.claim.step.setbacks = 0

    def _keep_caught(self) -> None:
        with self.attempt.progress() as progress:
            progress.entries += self._caught
        self._caught = []

    def stop(self, reason: BaseException) -> NoReturn:
        self._stopped = reason
        self._keep_caught()
        raise reason

    def _mismatch(self, difference: str) -> NoReturn:
        problem = f"{self.attempt.claim.step.node!r} was entered again and did not repeat itself: {difference}."
        if self._code_has_changed:
            self.stop(Misfit(f"{problem} Its code has changed since it began."))
        advice = "Put whatever varies, such as the time or a random value, inside ctx.once(...)."
        self.stop(RunFailed(f"The node {problem} {advice}", "replay_mismatch"))


def _label(kind: str, request: Json) -> str:
    return f"{kind} {digest(masking.value(request), size=6)}"


def unordered(value: Json) -> Json:
    """A set becomes a list, in an order that differs from process to process."""
    if isinstance(value, dict):
        return {name: unordered(value[name]) for name in sorted(value)}
    return sorted(map(unordered, value), key=repr) if isinstance(value, list) else value
