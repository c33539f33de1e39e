"""Charges stored documents to the reader's allowance of memory, if it has one, before they are decoded."""

from collections.abc import Callable, Iterable, Sequence

from agentq.core import allowance
from agentq.store import texts

# Redis's reply, its text, the parsed value, and an answer made from that.
_TEXT_COPIES = 6
# Most documents become a model, such as an event or a message.
_DOCUMENT_BYTES = 1500
_VALUE_COPIES = 2


def before_reading(length: Callable[[], int]) -> None:
    """Makes sure that a document of this stored length will fit. It is charged once it has been read."""
    if allowance.applies():
        allowance.charge(size := _TEXT_COPIES * length())
        allowance.charge(-size)


def before_fetching(documents: Sequence[str], lengths: Callable[[list[str]], list[int]]) -> None:
    """`lengths` gives the stored sizes of the long texts with these names."""
    if not allowance.applies():
        return
    allowance.charge(sum(_DOCUMENT_BYTES + _TEXT_COPIES * len(document) for document in documents))
    allowance.charge(sum(_VALUE_COPIES * allowance.of_values(document.encode()) for document in documents))
    before_decoding(documents)
    if names := [name for document in documents for name in texts.marks(document)]:
        allowance.charge(_TEXT_COPIES * sum(lengths(names)))


def before_decoding(fetched: Iterable[str | bytes]) -> None:
    """One emoji makes Python keep a whole string in four bytes to a letter."""
    if allowance.applies():
        allowance.charge(sum(_TEXT_COPIES * len(text) for text in fetched if not text.isascii()))
