"""Encrypts a run's secrets under `secrets_key`. Redis only ever has the result, which is a Fernet token."""

import base64
import hashlib
from functools import lru_cache
from typing import TYPE_CHECKING

from pydantic_core import from_json, to_json

from agentq.core.secrets import Secrets
from agentq.errors import InvalidInput
from agentq.settings import Settings

if TYPE_CHECKING:
    from cryptography.fernet import MultiFernet


def seal(settings: Settings, secrets: Secrets) -> str | None:
    if not secrets:
        return None
    if not settings.secrets_key:
        raise InvalidInput(
            "Secrets need the setting secrets_key, and it is not set where this run is submitted. Make a key with "
            "`openssl rand -base64 32`, and give it to the workers and to every client as AGENTQ_SECRETS_KEY.",
            "secrets",
        )
    return _cipher(settings.secrets_key.get_secret_value()).encrypt(to_json(dict(secrets))).decode()


def unseal(settings: Settings, token: str) -> Secrets | None:
    """None if no key of the settings opens it."""
    from cryptography.fernet import InvalidToken

    if not settings.secrets_key:
        return None
    try:
        return Secrets(from_json(_cipher(settings.secrets_key.get_secret_value()).decrypt(token)))
    except InvalidToken:
        return None


@lru_cache(8)
def _cipher(keys: str) -> "MultiFernet":
    """The first key encrypts, and any of them decrypts."""
    from cryptography.fernet import Fernet, MultiFernet  # Most processes never need it.

    # A key may be any random text, and Fernet takes exactly 32 bytes.
    return MultiFernet(Fernet(base64.urlsafe_b64encode(hashlib.sha256(key.encode()).digest())) for key in keys.split())
