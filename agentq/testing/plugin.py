"""The pytest plugin. It imports the rest of agentq only when a test uses its fixture."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from agentq import Client


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("agentq").addoption(
        "--agentq-enter-twice",
        action="store_true",
        help="Enter every node twice under the agentq_client fixture, to expose side effects outside ctx.once.",
    )


@pytest.fixture
def agentq_client(request: pytest.FixtureRequest) -> Iterator[Callable[..., "Client"]]:
    """`agentq_client(agent_or_app, model=...)` gives a client with a private Redis and a worker."""
    from agentq.testing.harness import local_client

    defaults = {"enter_twice": request.config.getoption("agentq_enter_twice")}
    with ExitStack() as stack:

        def open_client(*agents: Any, **options: Any) -> "Client":
            return stack.enter_context(local_client(*agents, **defaults | options))

        yield open_client
