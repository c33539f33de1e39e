"""A run's secrets: what a client may give, and what the run's code gets."""

from collections.abc import Iterator, Mapping
from contextvars import ContextVar

from pydantic import SecretStr

from agentq.core import limits
from agentq.errors import InvalidInput, TooLarge, encodable

Given = Mapping[str, str | SecretStr]


class Secrets(Mapping[str, str]):
    """A read-only mapping that prints as its names alone."""

    def __init__(self, values: Mapping[str, str]) -> None:
        self._values = dict(values)

    def __getitem__(self, name: str) -> str:
        if name not in self._values:
            raise KeyError(
                f"The run has no secret {name!r}. It has: {', '.join(self) or 'none'}. "
                "Pass secrets= when it is submitted, and again when it is retried or forked."
            )
        return self._values[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def __repr__(self) -> str:
        return f"<secrets: {', '.join(self) or 'none'}>"


NONE = Secrets({})
of_step: ContextVar[Secrets] = ContextVar("secrets", default=NONE)


def checked(given: object) -> Secrets:
    """No message quotes a value, nor a name that was refused, since that may be a value in the wrong place."""
    if given is None:
        return NONE
    if not isinstance(given, Mapping):
        raise InvalidInput('secrets must map names to text, as in {"github": token}.', "secrets")
    if len(given) > limits.SECRETS:
        raise TooLarge(f"A run takes up to {limits.SECRETS} secrets, and this one has {len(given):,}.", "secrets")
    values = {}
    for name, value in given.items():
        if not isinstance(name, str) or not 0 < len(name) <= limits.NAME_LENGTH or not name.isprintable():
            raise InvalidInput(f"A secret's name must be text of 1 to {limits.NAME_LENGTH} characters.", "secrets")
        value = value.get_secret_value() if isinstance(value, SecretStr) else value
        if not isinstance(value, str) or encodable(value) != value:
            found = "not valid Unicode" if isinstance(value, str) else f"of the type {type(value).__name__}"
            raise InvalidInput(f"The secret {name!r} must be text, and is {found}.", f"secrets.{name}")
        values[name] = value
    if (size := sum(len(value.encode()) for value in values.values())) > limits.SECRET_BYTES:
        raise TooLarge(
            f"The secrets are {size:,} bytes, and the limit is {limits.SECRET_BYTES:,}. "
            "Pass a credential with which a tool can fetch the rest.",
            "secrets",
        )
    return Secrets(values)
