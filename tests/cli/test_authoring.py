import signal
import subprocess
import sys

import pytest

from agentq import Agent, App
from agentq.store import catalogue
from tests.cli.commands import Command
from tests.support.ledger import Ledger
from tests.support.waiting import until

CHAT = """
from agentq import Agent, App, Budget, Context, Graph, tool
from agentq.testing import ScriptedModel, call
chat = Agent("chat", model=ScriptedModel(default=lambda request: request.messages[-1].text.upper()))
"""
CLERK = f"""{CHAT}
import os

@tool(approval=True)
def refund(amount: int, note: str) -> int:
    print("a tool's print")
    os.system("echo a subprocess of a tool")
    return amount

graph = Graph("clerk", input=str, output=str)

@graph.node
def work(ctx: Context, text: str) -> str:
    (result,) = ctx.environment.execute_tools(ctx.llm.call(text).tool_calls)
    return f"{{result.text}} {{ctx.ask('How many?', answer=int)}}"

graph.start.to(work).to(graph.finish)
model = ScriptedModel(["\\x1b]0;title\\x07", call(refund, amount=90, note="[red]\\x1b[2J")])
app = App(Agent("clerk", strategy=graph, tools=[refund], model=model))
"""


def test_init_writes_an_agent_whose_tests_pass_and_never_overwrites(agentq, tmp_path):
    assert agentq("init", "shop").code == 0
    tested = subprocess.run([sys.executable, "-m", "pytest", "-q"], cwd="shop", capture_output=True, text=True)
    assert "2 passed" in tested.stdout, tested.stdout

    (tmp_path / "shop/agent.py").unlink()
    (tmp_path / "shop/test_agent.py").write_text("mine")
    assert agentq("init", "shop").code == 5
    assert [path.read_text() for path in (tmp_path / "shop").glob("*.py")] == ["mine"]


def test_init_says_to_install_pytest_only_where_it_is_missing(agentq, monkeypatch):
    assert "pip install pytest" not in agentq("init", "with").err

    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, "pytest", None)
        assert "pip install pytest" in agentq("init", "without").err


@pytest.mark.parametrize("target", ["chat.py", "chat", "chat:chat", "my agents/json.py", "pack/app.py", "pack.app"])
def test_run_finds_an_agent_by_file_or_module_and_prints_only_its_answer(agentq, tmp_path, target):
    files = {"chat.py": CHAT, "my agents/json.py": CHAT, "pack/__init__.py": CHAT, "pack/app.py": "from . import chat"}
    for name, source in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(source)

    outcome = agentq("run", target, "hello")

    assert (outcome.code, outcome.out) == (0, "HELLO\n")
    assert outcome.err.split()[:3] == ["done", "ask", "local"]


@pytest.mark.parametrize(
    ("source", "target", "message"),
    [
        ("", "other.py", "There is no Python file other.py"),
        ("", "no.such", "No module is named 'no.such'"),
        ("", "mine", "defines no App and no Agent"),
        ("x = 1\nimport not_installed", "mine", 'mine.py", line 2, in <module>\n    import not_installed'),
        ("def f():\n    1 / 0\nf()", "mine.py", 'mine.py", line 2, in f'),
        ("x = (", "mine.py", 'mine.py", line 1'),
        (f"{CHAT}Agent('a b')", "mine.py", "'a b' cannot name an agent"),
        (CHAT, "mine:chap", "Did you mean 'chat'?"),
        (f"{CHAT}other = Agent('other')", "mine", "several agents: chat, other. Choose one with --agent"),
        (f"{CHAT}a, b = App(chat), App(chat)", "mine", "Choose one, as in mine:a"),
    ],
    ids=range(10),
)
def test_a_module_that_does_not_load_is_explained_in_the_users_own_lines(agentq, tmp_path, source, target, message):
    (tmp_path / "mine.py").write_text(source)

    outcome = agentq("run", target, "hello")

    assert (outcome.code, outcome.out) == (2, "")
    assert message in outcome.err
    assert not any(word in outcome.err for word in ("Traceback", "importlib", "agentq/"))


def test_a_missing_key_is_said_once(agentq, tmp_path):
    agentq("init")

    with Command(tmp_path, "run", "agent.py", "Hi", ANTHROPIC_API_KEY="", HOME=str(tmp_path)) as command:
        assert command.wait() == 1

    assert command.err.count("Set ANTHROPIC_API_KEY") == 1
    assert (command.out, "Traceback" in command.err) == ("", False)


def test_run_asks_on_a_terminal_and_keeps_stdout_for_the_answer(tmp_path):
    (tmp_path / "clerk.py").write_text(CLERK)
    dialogue = [("Run it?", 1, "e"), ("JSON object:", 1, '{"amount": 20, "note": ""}'), ("Answer:", 1, "many")]

    with Command(tmp_path, "run", "clerk.py", "Go", terminal=True) as command:
        for prompt, times, line in [*dialogue, ("Answer:", 2, "3")]:
            command.expect(prompt, times)
            command.type(line)
        assert command.wait() == 0

    assert command.out == "20 3\n"
    for text in ("a tool's print", "a subprocess of a tool", r"[red]\u001b[2J", "not of type 'integer'", "✓"):
        assert text in command.err
    assert not any(sequence in command.err for sequence in ("\x1b]0;", "\x1b[2J"))
    assert command.left_nothing()


def test_run_with_no_terminal_says_what_it_needs_from_a_person(agentq, tmp_path):
    (tmp_path / "clerk.py").write_text(CLERK)
    spender = "chat.replace(tools=[tool(lambda: 1, name='t')], model=ScriptedModel(call('t')), budget=Budget(tokens=1))"
    (tmp_path / "spender.py").write_text(f"{CHAT}app = App({spender})")

    asked, spent = agentq("run", "clerk.py", "Go"), agentq("run", "spender.py", "Go")

    assert (asked.code, asked.out, spent.code) == (7, "", 7)
    assert 'Approval needed: refund({"amount": 90' in asked.err
    assert "has spent its budget" in spent.err


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_run_leaves_nothing_behind_when_it_is_stopped_in_a_tool(tmp_path, number):
    source = "from tests.apps.shop import shop\napp = App(shop.replace(model=ScriptedModel(call('held', gate='g'))))"
    (tmp_path / "stuck.py").write_text(CHAT + source)

    with Command(tmp_path, "run", "stuck.py", "Go") as command:
        until(lambda: Ledger(tmp_path).count("held g"))
        assert command.processes().keys() - {command.process.pid}
        command.process.send_signal(number)
        assert command.wait() == (-number if number == signal.SIGKILL else 128 + number)

    # Nobody is left to remove a killed command's temporary folder.
    assert command.left_nothing() or number == signal.SIGKILL
    assert "Traceback" not in command.err


def test_graph_draws_the_agent(agentq, tmp_path):
    (tmp_path / "clerk.py").write_text(CLERK)

    assert agentq("graph", "clerk.py").out.startswith("flowchart")
    assert "work" in [node["path"] for node in agentq("graph", "-A", "clerk", "--json").json["nodes"]]


def test_check_fails_for_code_that_would_strand_a_run(agentq, fleet, tmp_path):
    catalogue.publish(fleet.store, App(Agent("clerk"), namespace=fleet.namespace).runtime.listings.values())
    run = fleet.client.submit("clerk", "Go")
    (tmp_path / "fitting.py").write_text(CLERK)
    (tmp_path / "changed.py").write_text(CLERK.replace("input=str", "input=int").replace("text: str", "text: int"))
    check = ["--redis-url", fleet.environment["AGENTQ_REDIS_URL"], "--namespace", fleet.namespace, "check"]

    stranding = agentq(*check, "changed.py", "--json")

    assert (stranding.code, [item["run_id"] for item in stranding.json["stranded"]]) == (1, [run.id])
    assert run.id in agentq(*check, "changed.py").out
    assert (agentq(*check, "fitting.py").code, agentq(*check, "changed.py", "--offline").code) == (0, 0)
