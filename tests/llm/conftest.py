import os
from contextlib import ExitStack
from functools import cache

import pytest

from tests.support.providers import AWS, ProviderServer


@pytest.fixture(scope="session")
def standing():
    """One server for each provider, so that its SDK's client is built once."""
    with ExitStack() as stack:
        yield cache(lambda provider: stack.enter_context(ProviderServer(provider, None)))


@pytest.fixture
def serve(api, standing, monkeypatch):
    """`serve(provider, script)` gives a loopback server and the real adapter pointed at it.

    With `fresh`, the adapter has never met that server, and the test may stop it.
    """
    for name in [name for name in os.environ if name.startswith(("AWS_", "OPENAI_", "GOOGLE_", "GEMINI_", "OLLAMA_"))]:
        monkeypatch.delenv(name)
    for name, value in AWS.items():
        monkeypatch.setenv(name, value)
    servers = []
    with ExitStack() as stack:

        def start(provider, script, fresh=False, **options):
            if provider == "claude":
                return (server := api(script)), server.claude()
            servers.append(
                server := stack.enter_context(ProviderServer(provider, None)) if fresh else standing(provider)
            )
            server.begin(script)
            return server, server.chat_model(**options)

        yield start
        assert [problem for server in servers for problem in server.refusals] == []
