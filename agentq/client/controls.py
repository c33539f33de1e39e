"""Who used which control."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime

from agentq.events import Event


@dataclass(frozen=True)
class Use:
    time: datetime
    by: str | None
    what: str


def used(events: Iterable[Event]) -> list[Use]:
    """The controls among a run's events, in words."""
    uses, names = [], {}
    for event in events:
        match event.type:
            case "asked":
                names[event.id] = f"the interrupt at {event.name}" if event.kind == "interrupt" else event.name
            case "answered" if not event.timed_out:
                verb = "went past" if event.decision == "resumed" else event.decision or "answered"
                uses.append(Use(event.time, event.by, f"{verb} {names.get(event.id, event.id)}"))
            case "run_paused" | "run_resumed" | "run_retried":
                uses.append(Use(event.time, event.by, f"{event.type.removeprefix('run_')} the run"))
            case "node_restarted":
                uses.append(Use(event.time, event.by, f"restarted the node {event.node}"))
            case "run_ended" if event.by:
                uses.append(Use(event.time, event.by, "cancelled the run"))
            case "topped_up":
                amounts = event.tokens and f"{event.tokens:,} tokens", event.usd and f"${event.usd:g}"
                uses.append(
                    Use(event.time, event.by, f"added {' and '.join(it for it in amounts if it)} to the budget")
                )
    return uses
