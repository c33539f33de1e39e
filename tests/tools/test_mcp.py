"""Over streamable HTTP. test_fleet.py has stdio."""

import os
import socket
import sys
from contextlib import closing, suppress

import pytest

from agentq import Agent, ConfigError, Context, McpTools
from agentq.core.network import free_port
from agentq.local import processes
from agentq.testing import ScriptedModel, call
from tests.support.fleet import ROOT
from tests.support.ledger import Ledger
from tests.support.runs import failure_of, last_results, waits_for
from tests.support.waiting import PATIENCE, until


class Server:
    def __init__(self, folder):
        self.port, self.ledger = free_port(), Ledger(folder)
        self.url = f"http://127.0.0.1:{self.port}/mcp"

    def start(self):
        command = [sys.executable, "-m", "tests.apps.mcp_server", str(self.port)]
        self.process = processes.start(command, cwd=ROOT, env=os.environ | {"TEST_LEDGER": str(self.ledger.folder)})
        until(self._is_up)

    def kill(self):
        processes.stop(self.process, grace=0)

    def _is_up(self):
        with suppress(OSError), socket.create_connection(("127.0.0.1", self.port)):
            return True


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    server = Server(tmp_path_factory.mktemp("mcp"))
    server.start()
    yield server
    server.kill()


def test_a_servers_tools_join_the_registry_with_their_schemas_results_and_errors(local, api, server):
    def own() -> str:
        return "mine"

    calls = [call("w_add", a=1, b=2), call("w_add", a="x"), call("w_team"), call("w_shelf_photo"), call("own")]
    messages = api(ScriptedModel(calls, "Done."))
    with closing(McpTools(server.url, headers={"x-team": "ops"}, prefix="w_")) as tools:
        run = local(Agent("a", tools=[own, tools], model=messages.claude())).submit("a", "Go.")
        run.result(PATIENCE)

    offered = {tool["name"]: tool for tool in messages.requests[0]["tools"]}
    assert sorted(offered) == ["own", "w_add", "w_held", "w_shelf_photo", "w_team"]
    assert (offered["w_add"]["description"], offered["w_add"]["input_schema"]["required"]) == (
        "Adds two numbers.",
        ["a", "b"],
    )
    total, refused, team, photo, mine = run.history()[2].tool_results
    assert [total.text, team.text, photo.text, mine.text] == ["3", "ops", "The shelf.", "mine"]
    assert (refused.is_error, "valid integer" in refused.text, photo.media[0].media_type) == (True, True, "image/png")


def test_only_the_chosen_tools_are_offered_and_a_call_can_need_approval(local, server):
    async def names(ctx: Context, text: str) -> list[str]:
        return [tool.name for tool in ctx.llm.tools]

    with closing(McpTools(server.url, only=["add", "held"], approval=["add"])) as tools:
        model = ScriptedModel(call("add", a=1, b=2), last_results)
        client = local(Agent("a", tools=[tools], model=model), Agent("names", strategy=names, tools=[tools]))
        assert client.submit("names", "x").result(PATIENCE) == ["add", "held"]
        run = client.submit("a", "Go.")
        run.approve(until(run.pending)[0].id, {"a": 5, "b": 2})

        assert run.result(PATIENCE) == "7"


def test_a_misspelt_tool_fails_the_run_and_names_the_known_ones(local, server):
    agent = Agent("a", tools=[McpTools(server.url, approval=["ad"])], model=ScriptedModel())

    assert "Did you mean 'add'?" in failure_of(local(agent).submit("a", "Go.")).message


def test_cancelling_a_run_cancels_its_call_on_the_server(local, server):
    with closing(McpTools(server.url)) as tools:
        run = local(Agent("a", tools=[tools], model=ScriptedModel(call("held", gate="never")))).submit("a", "Go.")
        until(lambda: server.ledger.count("held never"))

        run.cancel()

        until(lambda: server.ledger.count("cancelled never"))


def test_a_killed_server_costs_the_call_in_flight_and_the_next_waits_until_it_is_back(local, server):
    model = ScriptedModel(call("held", gate="killed"), call("add", a=1, b=2), last_results)
    with closing(McpTools(server.url, at_most_once=True)) as tools:
        run = local(Agent("a", tools=[tools], model=model)).submit("a", "Go.")
        until(lambda: server.ledger.count("held killed"))

        server.kill()
        waits_for(run, f"the MCP server 127.0.0.1:{server.port} is not available")
        server.start()

        assert run.result(PATIENCE) == "3"
    assert "Whether it took effect is unknown" in run.history()[2].tool_results[0].text
    assert server.ledger.count("held killed") == 1


def test_a_command_that_cannot_start_makes_the_run_wait_with_the_reason(local):
    run = local(Agent("a", tools=[McpTools(["no-such-program", "--key=secret"])], model=ScriptedModel())).submit(
        "a", "x"
    )

    reason = waits_for(run, "the MCP server no-such-program is not available")

    assert ("No such file" in reason, "secret" in reason) == (True, False)


@pytest.mark.parametrize(
    ("server", "options"),
    [
        ("python tools.py", {}),
        ([], {}),
        (["x"], {"headers": {"a": "b"}}),
        (["x"], {"timeout": 0}),
        (["x"], {"prefix": "."}),
    ],
)
def test_a_wrong_definition_is_refused_at_once(server, options):
    with pytest.raises(ConfigError):
        McpTools(server, **options)
