"""Reads text files as editors and shells really save them."""

import math

from agentq.errors import InvalidInput

# The last two count only after their byte order mark, so bytes can be read in one way at most, and nothing is guessed.
_UNICODE = ["utf_8", "utf_16", "utf_32"]


def decode(data: bytes, name: str) -> str:
    """The text of `data`, with no byte order mark and with plain line ends.

    Raises `InvalidInput`, which calls the data `name`, unless it is UTF-8, or UTF-16 or UTF-32 with a mark.
    """
    from charset_normalizer import from_bytes  # Slow to import, and most clients read no file.

    # No threshold, since text that decodes is text, however unlike a language it looks.
    found = from_bytes(data, cp_isolation=_UNICODE, threshold=math.inf, preemptive_behaviour=False).best()
    if found is None:
        line = data.decode(errors="replace").partition("\N{REPLACEMENT CHARACTER}")[0].count("\n") + 1
        raise InvalidInput(f"{name}, line {line}: this is not UTF-8 text. Save the file as UTF-8.")
    if "\0" in (text := str(found)):
        raise InvalidInput(f"{name} is binary, or UTF-16 with no byte order mark. Save the file as UTF-8.")
    return text.replace("\r\n", "\n").replace("\r", "\n")
