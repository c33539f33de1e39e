"""What an image or a document really is, whatever its name or its stated type says."""

import base64
import email.message
import re

from agentq.core import textfile
from agentq.errors import InvalidInput

PDF = "application/pdf"
IMAGE_TYPES = ("image/jpeg", "image/png", "image/gif", "image/webp")

_CONTROL_BYTE = re.compile(rb"[\x00-\x08\x0e-\x1a]")
_CONVERT_IMAGE = "Convert it to JPEG, PNG, GIF or WebP."
_CONVERT_DOCUMENT = "Export it as a PDF, or as text such as CSV."
_NAME_CHARSET = 'Or name its encoding, as in Document.from_bytes(data, "text/plain; charset=windows-1252").'


def from_base64(data: str, name: str) -> bytes:
    try:
        return base64.b64decode("".join(data.split()), validate=True)
    except ValueError:
        raise InvalidInput(f"{name} has data that is not base64. Make it with from_bytes or from_path.") from None


def image_type(data: bytes, name: str) -> str:
    """The type that its bytes show. Raises `InvalidInput` unless models take that type."""
    found = sniff(data)
    if found in IMAGE_TYPES:
        return found
    if not data:
        raise InvalidInput(f"{name} is empty.")
    if found == PDF:
        raise InvalidInput(f"{name} is a PDF. Pass it as a Document.")
    kind = found or ("image/svg+xml" if b"<svg" in data[:1024] else None)
    what = f"is {kind}, which models do not take" if kind else "holds no image of a known type"
    raise InvalidInput(f"{name} {what}. {_CONVERT_IMAGE}")


def document_text(data: bytes, stated: str, name: str) -> str | None:
    """Its text, or None for a PDF. Raises `InvalidInput` if it is neither, or is blank."""
    found, (kind, charset) = binary_type(data), parse_type(stated)
    # Readers of PDF allow some bytes before its header.
    if found == PDF or (kind == PDF and b"%PDF-" in data[:1024]):
        return None
    if found:
        fix = "Pass it as an Image." if found in IMAGE_TYPES else _CONVERT_DOCUMENT
        raise InvalidInput(f"{name} is {found}, and a document is a PDF or text. {fix}")
    if data and kind == PDF:
        raise InvalidInput(f"{name} is said to be a PDF, but does not begin like one. Is the file whole?")
    try:
        text = textfile.decode(data, name, charset, _NAME_CHARSET)
    except InvalidInput as error:
        raise InvalidInput(f"{error} If it is not text at all, export it as a PDF.") from None
    if not text.strip():
        raise InvalidInput(f"{name} is empty.")
    return text


def binary_type(data: bytes) -> str | None:
    """Its type, if that is a known one and is not text."""
    found = sniff(data)
    # Text can begin like a binary format by chance, as a column named BMI does like a bitmap.
    return found if found == PDF or _CONTROL_BYTE.search(data, 0, 1024) else None


def sniff(data: bytes) -> str | None:
    import filetype  # type: ignore[import-untyped]  # Most processes never see a file.

    found: str | None = filetype.guess_mime(memoryview(data))  # It would take a string for a path.
    return "image/png" if found == "image/apng" else found


def parse_type(stated: str) -> tuple[str, str | None]:
    """The type and the charset in a value such as `text/csv; charset=cp1252`."""
    header = email.message.Message()
    header["content-type"] = " ".join(stated.split())
    return header.get_content_type(), header.get_content_charset()
