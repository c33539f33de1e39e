import os
from contextlib import ExitStack

import pytest

from tests.support.providers import AWS, ProviderServer


@pytest.fixture
def serve(api, monkeypatch):
    """`serve(provider, script)` gives a loopback server and the real adapter pointed at it."""
    for name in [name for name in os.environ if name.startswith(("AWS_", "OPENAI_", "GOOGLE_", "GEMINI_", "OLLAMA_"))]:
        monkeypatch.delenv(name)
    for name, value in AWS.items():
        monkeypatch.setenv(name, value)
    servers = []
    with ExitStack() as stack:

        def start(provider, script, **options):
            if provider == "claude":
                return (server := api(script)), server.claude()
            servers.append(server := stack.enter_context(ProviderServer(provider, script)))
            return server, server.chat_model(**options)

        yield start
        assert [problem for server in servers for problem in server.refusals] == []
