import codecs
import json
import re
from datetime import UTC, datetime
from typing import Any

import pytest
from pydantic import BaseModel

from agentq import Agent, Graph, RunFailed
from agentq.cli.options import time_of
from agentq.testing import ScriptedModel
from tests.cli.commands import Command


class Order(BaseModel):
    sku: str
    units: int


def echoing(name, kind):
    graph = Graph(name, input=kind, output=kind)
    graph.start.to(graph.finish)
    return Agent(name, strategy=graph)


@pytest.fixture
def client(host):
    chat = Agent("chat", model=ScriptedModel(default=lambda request: request.messages[-1].text))
    return host(chat, echoing("order", Order), echoing("sums", list[int]), echoing("anything", Any))


def outputs(outcome):
    assert outcome.code == 0, outcome.err
    return {item["key"]: item["output"] for item in map(json.loads, outcome.out.split("\n")[:-1])}


ORDERS = [{"sku": "Größe\u2028M", "units": 1}, {"sku": "B2", "units": 2}]
LINES = "\n".join(json.dumps(order, ensure_ascii=False) for order in ORDERS) + "\n"
SAVED = {
    "plain": LINES.encode(),
    "no last line end": LINES.strip().encode(),
    "notepad": codecs.BOM_UTF8 + LINES.replace("\n", "\r\n").encode(),
    "powershell": LINES.replace("\n", "\r\n").encode("utf-16"),
    "blank lines": ("\n" + LINES.replace("\n", "\n \n")).encode(),
    "joined files": b"".join(codecs.BOM_UTF8 + f"{line}\n".encode() for line in LINES.split("\n")[:2]),
    "array": json.dumps(ORDERS, indent=2).encode(),
    "array on a line": json.dumps(ORDERS).encode(),
    "pretty values, as from jq": "\n".join(json.dumps(order, indent=2) for order in ORDERS).encode(),
}


@pytest.mark.parametrize("form", SAVED)
def test_a_batch_is_read_as_people_save_it_whatever_the_file_is_called(agentq, client, tmp_path, form):
    for name in ("jobs.jsonl", "jobs.json", "jobs.txt", "-"):
        (tmp_path / name).write_bytes(SAVED[form])

        outcome = agentq("submit", "order", "--file", name, "--wait", "--json", stdin=SAVED[form])

        assert outputs(outcome) == {"0": ORDERS[0], "1": ORDERS[1]}


GOOD = '{"sku": "A1", "units": 1}'


@pytest.mark.parametrize(
    ("agent", "data", "options", "message"),
    [
        ("order", f'{GOOD}\n\n{{"sku": "A1",\n{GOOD}\n', [], "stdin, line 3, column 14: this is not valid JSON"),
        ("order", f'{GOOD}\n\n{{"sku": "A1", "units": "x"}}\n', [], "stdin, line 3: input.units"),
        ("order", f'[\n{GOOD},\n\n{{"sku": "A1"}}]', [], "stdin, line 4 (item 2): input.units"),
        ("order", f'{GOOD}\n{{"sku": "A", "units": 1, "units": 2}}', [], "line 2: the field 'units' has two values"),
        ("order", f'{GOOD}\n{{"sku": "A", "units": NaN}}', [], "line 2: NaN is not a JSON value"),
        ("order", f"{GOOD}\n{GOOD}", ["--key", "sku"], "line 2: the key 'A1' is already that of stdin, line 1"),
        ("order", f"{GOOD}\n{GOOD}", ["--key", "id"], "line 1: --key needs a field 'id'"),
        ("order", f'{GOOD}\n{{"sku": "\udce9", "units": 1}}', [], "stdin, line 2: this is not UTF-8"),
        ("order", "[" * 100_000, [], "nested more than 100 levels"),
        ("order", '[{"sku": "NaN",\n"units": NaN}]', [], "line 2: NaN is not a JSON value"),
        ("order", f"```json\n{GOOD}\n```", [], "Remove the Markdown fence"),
        ("order", f"// orders\n{GOOD}", [], "Remove the comment"),
        ("order", " \n", [], "stdin is empty"),
        ("chat", '"one"\ntwo\n"three"\n', [], "stdin, line 2, column 1: this is not valid JSON"),
        ("chat", '[\n"one",\n"two"\n"three"]', [], "stdin, line 4, column 1: this is not valid JSON"),
        ("anything", f"[{GOOD}]", [], "Add --batch or --single"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)
def test_a_bad_line_is_named_and_nothing_is_submitted(agentq, client, agent, data, options, message):
    outcome = agentq("submit", agent, *options, stdin=data.encode(errors="surrogateescape"))

    assert (outcome.code, outcome.out) == (2, "")
    assert message in outcome.err
    assert client.runs().runs == []


@pytest.mark.parametrize(
    ("words", "stdin", "output"),
    [
        (["chat", "42"], "", "42"),
        (["chat", '{"a": 1}'], "", '{"a": 1}'),
        (["chat", "What is in package.json"], "", "What is in package.json"),
        (["chat", "notes.json", "--format", "text"], "", "notes.json"),
        (["chat"], "Dear shop,\r\n\r\nany A1?\r\n", "Dear shop,\n\nany A1?"),
        (["chat", "-"], "[draft] 1, 2", "[draft] 1, 2"),
        (["chat"], '{"a": 1}', '{"a": 1}'),
        (["order", GOOD], "", {"sku": "A1", "units": 1}),
        (["sums"], "[1, 2]", [1, 2]),
        (["anything", "--single"], '["a"]', ["a"]),
    ],
)
def test_one_input_is_text_where_the_agent_takes_text_and_otherwise_json(agentq, client, words, stdin, output):
    assert agentq("submit", *words, "--wait", "--json", stdin=stdin.encode()).json["output"] == output


def test_prompts_make_a_batch_as_an_array_or_as_lines(agentq, client, tmp_path):
    (tmp_path / "prompts.json").write_text('["one", "two"]')
    expected = {"0": "one", "1": "two"}

    assert outputs(agentq("submit", "chat", "prompts.json", "--wait", "--json")) == expected
    assert outputs(agentq("submit", "chat", "--batch", "--wait", "--json", stdin=b"one\n\ntwo\n")) == expected


def test_a_mistyped_file_name_is_not_sent_as_a_prompt(agentq, client):
    outcome = agentq("submit", "chat", "promts.jsonl")

    assert (outcome.code, client.runs().runs) == (2, [])
    assert "promts.jsonl cannot be read" in outcome.err


@pytest.mark.parametrize(
    ("text", "message"), [("", "is empty"), ("caf\udce9", "is not UTF-8")], ids=["empty", "latin-1"]
)
def test_an_argument_that_is_no_text_is_refused(agentq, client, text, message):
    outcome = agentq("submit", "chat", text)

    assert (outcome.code, message in outcome.err, client.runs().runs) == (2, True, [])


def test_a_batch_shows_progress_on_a_terminal_and_keeps_its_results_on_stdout(client, tmp_path):
    (tmp_path / "jobs.jsonl").write_text(LINES)

    with Command(tmp_path, "submit", "order", "jobs.jsonl", "--wait", terminal=True) as command:
        assert command.wait() == 0

    assert re.search(r"Submitting.*2/2.*Running.*2/2", command.err, re.DOTALL)
    assert sorted(line[:11] for line in command.out.split("\n")) == ["", "0\tsucceeded", "1\tsucceeded"]


def test_options_reach_the_run_and_a_key_gives_the_same_run(agentq, client):
    words = "--idempotency-key k --tenant acme --thread t -m a=b=c --start-at 1h --budget-tokens 9".split()  # noqa: SIM905

    id = agentq("submit", "chat", "Hi", *words).out.strip()

    info = client.get(id).info()
    assert (info.tenant, info.thread, info.metadata, info.budgets[0].tokens) == ("acme", "t", {"a": "b=c"}, 9)
    assert info.waiting_for == ["its start time"]
    assert agentq("submit", "chat", "Hi", *words, "--json").json["id"] == id
    assert agentq("submit", "chat", "Other", *words).code == 5
    assert agentq("submit", "chat", "Hi", "--tenant=acme", "--thread=t", "--if-busy=reject").code == 5


def test_a_time_is_a_wait_or_a_moment():
    assert [time_of(text, "") for text in ("90", "1.5m", "2h", "1d")] == [90, 90, 7200, 86400]
    assert time_of("2030-01-31T10:00+01:00", "") == datetime(2030, 1, 31, 9, tzinfo=UTC)


def test_a_batch_is_counted_retried_and_cancelled(agentq, host):
    broken = {"B2"}
    graph = Graph("pick", input=Order, output=int)

    @graph.node
    def pick(order: Order) -> int:
        if order.sku in broken:
            raise RunFailed("The shelf is jammed.")
        return order.units

    graph.start.to(pick).to(graph.finish)
    host(Agent("pick", strategy=graph))
    jobs = f'{GOOD}\n{{"sku": "B2", "units": 2}}'.encode()

    batch = agentq("submit", "pick", "--key", "sku", stdin=jobs).out.strip()
    first = agentq("batch", "results", batch)

    assert first.code == 1
    good, bad = sorted(first.out.splitlines())
    assert (good, bad.split("\t")[:2], "The shelf is jammed." in bad) == ("A1\tsucceeded\t1", ["B2", "failed"], True)
    assert agentq("batch", "status", batch, "--json").json["counts"]["failed"] == 1
    broken.clear()
    assert agentq("batch", "retry", batch).out == "Retried 1 run.\n"
    assert outputs(agentq("batch", "results", batch, "--json")) == {"A1": 1, "B2": 2}

    later = agentq("submit", "pick", "--start-at", "1h", "--json", stdin=jobs).json["id"]
    assert agentq("batch", "results", later, "--timeout", 0).code == 8
    assert agentq("batch", "cancel", later, "--json").json == {"id": later, "cancelled": 2}
    assert agentq("batch", "results", later).code == 6
