"""A helper for writing prompts."""

import re
from xml.sax.saxutils import escape

from pydantic_core import to_json


def tag(name: str, content: object) -> str:
    """`content` between `<name>` and `</name>`, escaped so that it cannot close the tag. All but text goes as JSON."""
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_.-]*", name):
        raise ValueError(f"{name!r} cannot name a tag. Use letters, digits, '_', '-' and '.', and begin with a letter.")
    text = content if isinstance(content, str) else to_json(content).decode()
    return f"<{name}>\n{escape(text)}\n</{name}>"
