from tests.cli.conftest import agentq  # noqa: F401
