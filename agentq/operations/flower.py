"""The command line that runs Flower."""

import os
import runpy
import sys
from pathlib import Path

from agentq.core.network import is_loopback
from agentq.errors import ConfigError


def command(address: str, port: int) -> list[str]:
    """It reads Redis's address from the settings, which keeps the password off the command line."""
    if not is_loopback(address) and not _access_is_decided():
        raise ConfigError(
            f"Flower on {address or 'every address'} would be open to anyone who can reach it. "
            "Set FLOWER_BASIC_AUTH=user:password. Behind a proxy that checks who asks, "
            "set FLOWER_UNAUTHENTICATED_API=true instead."
        )
    # -P keeps a celery.py in the working folder from being taken for Celery.
    celery = [sys.executable, "-P", "-m", "celery", "-A", "agentq.celery.flower_app"]
    return [*celery, "flower", f"--address={address}", f"--port={port}"]


def _access_is_decided() -> bool:
    if os.environ.get("FLOWER_UNAUTHENTICATED_API", "").lower() in ("1", "true", "yes", "on"):
        return True
    file = Path(os.environ.get("FLOWER_CONF") or "flowerconfig.py")
    configured = runpy.run_path(str(file)) if file.is_file() else {}
    # As in Flower, the file overrides the environment.
    return any(configured.get(name, os.environ.get(f"FLOWER_{name.upper()}")) for name in ("basic_auth", "auth"))
