"""The token of a deferred tool call: a random secret, and the address of the step that keeps it."""

import base64
import re
import secrets
from dataclasses import dataclass
from typing import Self

# The prefix lets a token be recognised, and so be masked, in any text.
_TOKEN = re.compile(r"aqcb_([0-9a-f]{32})([A-Za-z0-9_-]{4,})")
_ADDRESS = re.compile(r"([A-Za-z0-9_-]{1,128}) ([\w.-]+)", re.ASCII)


@dataclass(frozen=True, repr=False)
class Token:
    run: str
    step: str
    secret: str

    @classmethod
    def parse(cls, text: str) -> Self | None:
        """None for a text that is no token."""
        if not (parts := _TOKEN.fullmatch(text)):
            return None
        try:
            address = _ADDRESS.fullmatch(base64.urlsafe_b64decode(parts[2] + "==").decode())
        except ValueError:
            return None
        token = cls(address[1], address[2], parts[1]) if address else None
        return token if token and token.text == text else None

    @property
    def text(self) -> str:
        """It needs no escaping in a URL or a shell."""
        address = base64.urlsafe_b64encode(f"{self.run} {self.step}".encode()).decode().rstrip("=")
        return f"aqcb_{self.secret}{address}"


def new_secret() -> str:
    return secrets.token_hex(16)


def masked(text: str) -> str:
    return _TOKEN.sub("aqcb_***", text)
