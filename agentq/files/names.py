"""What a file may be called."""

import re

from agentq.core import limits
from agentq.errors import InvalidInput

# Control characters, halves of characters, a backslash, and the marks that turn the direction of text.
_UNSAFE = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff\\\u2028-\u202e\u2066-\u2069]")
_PART_BYTES = 255


def checked(name: object) -> str:
    """A name is a relative path that stays inside any folder it is saved to, and shows as it is in a terminal."""
    if not isinstance(name, str):
        problem = f"it is a {type(name).__name__}, and not text"
    elif found := _UNSAFE.search(name):
        problem = f"it holds {found[0]!r}"
    elif {"", ".", ".."} & set(name.split("/")) or re.match(r"[A-Za-z]:/", name):
        problem = "it is empty or absolute, or has '.', '..' or nothing between two slashes"
    elif len(name) > limits.FILE_NAME_LENGTH or any(len(part.encode()) > _PART_BYTES for part in name.split("/")):
        problem = f"it is over {limits.FILE_NAME_LENGTH} characters, or has over {_PART_BYTES} bytes between slashes"
    else:
        return name
    raise InvalidInput(f"{name!r:.100} cannot name a file: {problem}. Use a name such as 'out/report.md'.", "files")
