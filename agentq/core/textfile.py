"""Reads text files as editors and shells really save them."""

import codecs

from agentq.errors import InvalidInput

# UTF-32 comes first: its little-endian mark begins with UTF-16's.
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}


def decode(data: bytes, name: str) -> str:
    """The text of `data`, with no byte order mark and with plain line ends."""
    encoding = next((encoding for mark, encoding in _MARKS.items() if data.startswith(mark)), "utf-8-sig")
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InvalidInput(f"{name}, line {line}: this is not UTF-8 text. Save the file as UTF-8.") from None
    if "\0" in text:
        raise InvalidInput(f"{name} is binary, or UTF-16 with no byte order mark. Save the file as UTF-8.")
    return text.replace("\r\n", "\n").replace("\r", "\n")
