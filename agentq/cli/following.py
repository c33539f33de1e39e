"""Waits for a run while keeping an eye on what it waits for."""

import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from agentq.cli import phrases, terminal
from agentq.cli.exits import Code, Stop
from agentq.client.run import Run
from agentq.errors import RunCancelled, RunFailed, Unavailable
from agentq.events import Event

if TYPE_CHECKING:
    from agentq.cli.view import View

_LOOK_SECONDS = 0.5


def events(
    run: Run[Any], timeout: float | None, after: str | None = None, children: bool = False
) -> Iterator[Event | None]:
    """The run's events until it ends, and a None twice a second: a missing worker or a child's question has none."""
    for seconds in _spells(run, timeout):
        with suppress(TimeoutError):
            for event in run.events(after, timeout=seconds, children=children):
                after = event.cursor
                yield event
            return
        yield None


def show(
    run: Run[Any],
    view: "View",
    timeout: float | None,
    after: str | None = None,
    attend: Callable[[], None] | None = None,
    children: bool = False,
) -> None:
    """`attend` is called between events. Without it, the view says how to answer the run from elsewhere."""
    told: set[str] = set()
    agents: dict[str, str] = {}
    for event in events(run, timeout, after, children):
        if event and event.run_id != run.id and children:
            view.add(_of_child(event, agents))
        elif event:
            view.add(event)
        elif attend:
            attend()
        else:
            for obstacle in _new_obstacles(run, told):
                view.say(obstacle)
    view.conclude(run.info())


def _of_child(event: Event, agents: dict[str, str]) -> Event:
    """Runs number their steps alike, so a child's are told apart by its id, and shown under its agent's name."""
    if event.type == "run_started" and event.agent:
        agents[event.run_id] = event.agent
    name = agents.get(event.run_id, event.run_id[:8])
    return event.model_copy(update={"step": f"{event.run_id} {event.step}", "node": f"{name}: {event.node}"})


def wait(run: Run[Any], timeout: float | None) -> None:
    """Until the run has ended, however it ends."""
    told: set[str] = set()
    for seconds in _spells(run, timeout):
        with suppress(TimeoutError):
            with suppress(RunFailed, RunCancelled):
                run.result(seconds)
            return
        for obstacle in _new_obstacles(run, told):
            terminal.note(obstacle)


def _spells(run: Run[Any], timeout: float | None) -> Iterator[float]:
    """Short waits that add up to the time-out."""
    give_up = time.monotonic() + (float("inf") if timeout is None else timeout)
    while True:
        yield min(max(give_up - time.monotonic(), 0), _LOOK_SECONDS)
        if time.monotonic() >= give_up:
            if run.pending():
                raise Stop(f"The run {run.id} still waits for a person after {timeout:g} s.", Code.NEEDS_PERSON)
            raise Stop(f"The run {run.id} did not end within {timeout:g} s.", Code.TIMED_OUT)


def _as_sentence(reason: str) -> str:
    return f"{'It is' if reason.startswith('held ') else 'Waiting for'} {terminal.one_line(reason, 1000)}"


def _new_obstacles(run: Run[Any], told: set[str]) -> list[str]:
    try:
        asked = [phrases.how_to_answer(run.id, item) for item in run.pending()]
        found = asked or list(map(_as_sentence, run.info().waiting_for))
    except Unavailable as error:
        found = [f"Waiting. {error}"]
    new = [obstacle for obstacle in found if obstacle not in told]
    told.update(new)
    return new
