"""Commits the newest text of many replies at once."""

from collections.abc import Sequence
from dataclasses import dataclass

from agentq.core.codec import encode
from agentq.store import scripts
from agentq.store.records import NewEvent, Progress
from agentq.store.schema import StepRecord
from agentq.store.store import Store

# A longer text is counted against its run's limits, which only an ordinary commit does.
_LONGEST = 4000


@dataclass(frozen=True)
class Piece:
    """A commit that has no more than one delta, of text or of reasoning, and the open bill."""

    run: str
    step: StepRecord
    token: str
    progress: Progress
    ancestors: str = ""


def fits_a_piece(event: NewEvent) -> bool:
    return event.type in ("text_delta", "reasoning_delta") and len(event.data["text"]) <= _LONGEST


def append(store: Store, pieces: Sequence[Piece]) -> scripts.Appended:
    return scripts.append_text(store, pieces=[_packed(piece) for piece in pieces])


def _packed(piece: Piece) -> scripts.TextPiece:
    step, progress = piece.step, piece.progress
    kind, data = (progress.events[0].type, encode(progress.events[0].data).decode()) if progress.events else ("", "")
    packed = (
        piece.run,
        step.id,
        piece.token,
        str(progress.number),
        step.node,
        str(step.attempt),
        kind,
        data,
        piece.ancestors,
    )
    return (*packed, progress.open_bill().for_lua()) if progress.open_bill else packed
