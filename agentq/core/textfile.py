"""Reads text files as editors and shells really save them."""

import codecs
import math

from agentq.errors import InvalidInput

# The last two count only after their byte order mark, so bytes can be read in one way at most, and nothing is guessed.
_UNICODE = ["utf_8", "utf_16", "utf_32"]


def decode(data: bytes, name: str, encoding: str | None = None, hint: str = "") -> str:
    """The text of `data`, with no byte order mark and with plain line ends.

    Raises `InvalidInput`, which calls the data `name`, unless it is in the `encoding` that was named, or else is UTF-8,
    or UTF-16 or UTF-32 with a mark. `hint` is a sentence that tells the user how to name one.
    """
    text = _as_unicode(data) if encoding is None else _as_named(data, name, encoding)
    if "\0" in (data.decode(errors="replace") if text is None else text):
        raise InvalidInput(f"{name} is binary, or UTF-16 with no byte order mark. Save the file as UTF-8.")
    if text is None:
        line = data.decode(errors="replace").partition("\N{REPLACEMENT CHARACTER}")[0].count("\n") + 1
        raise InvalidInput(f"{name}, line {line}: this is not UTF-8 text. Save the file as UTF-8. {hint}".strip())
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _as_unicode(data: bytes) -> str | None:
    from charset_normalizer import from_bytes  # Slow to import, and most clients read no file.

    # No threshold, since text that decodes is text, however unlike a language it looks.
    found = from_bytes(data, cp_isolation=_UNICODE, threshold=math.inf, preemptive_behaviour=False).best()
    return None if found is None else str(found)


def _as_named(data: bytes, name: str, encoding: str) -> str:
    try:
        # What is called Latin-1 has Windows' euro sign and quotes, where Latin-1 itself has only control codes.
        text = data.decode("cp1252" if codecs.lookup(encoding).name == "iso8859-1" else encoding).removeprefix("\ufeff")
    except LookupError:
        raise InvalidInput(
            f"{name} cannot be read as {encoding}, which is no encoding. Name one such as windows-1252 or shift-jis."
        ) from None
    except UnicodeError as error:
        raise InvalidInput(f"{name} cannot be read as {encoding} ({error}). Name its real encoding.") from None
    # A legacy encoding takes almost any bytes, and would garble these without complaint.
    if not data.isascii() and _as_unicode(data) not in (None, text):
        raise InvalidInput(f"{name} is Unicode text, which {encoding} would garble. Name no encoding for it.")
    return text
