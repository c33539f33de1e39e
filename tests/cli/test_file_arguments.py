import json
import zipfile
from pathlib import Path

import pytest
from pydantic import BaseModel

from agentq import Agent, Graph


class Order(BaseModel):
    sku: str
    units: int


def echoing(name, kind):
    graph = Graph(name, input=kind, output=kind)
    graph.start.to(graph.finish)
    return Agent(name, strategy=graph)


@pytest.fixture
def client(host, tmp_path):
    for name in ("prompts.txt", "prompts", "my prompts.md", "server.log"):
        (tmp_path / name).write_text("one\ntwo\n")
    (tmp_path / "prompts.csv").write_text("prompt\none\ntwo\n")
    (tmp_path / "orders.csv").write_text("sku;units\n007;1\n")
    with zipfile.ZipFile(tmp_path / "orders.xlsx", "w") as workbook:
        workbook.writestr("xl/workbook.xml", "")
    return host(echoing("chat", str), echoing("order", Order), echoing("opener", Path))


def outputs(outcome):
    assert outcome.code == 0, outcome.err
    return {item["key"]: item["output"] for item in map(json.loads, outcome.out.splitlines())}


@pytest.mark.parametrize(
    "words",
    [
        ["prompts.txt", "--batch"],
        ["prompts", "--batch"],
        ["my prompts.md", "--batch"],
        ["server.log", "--format", "lines"],
        ["prompts.csv"],
        ["--file", "prompts.csv"],
    ],
    ids=" ".join,
)
def test_a_named_file_of_prompts_makes_a_run_of_each(agentq, client, words):
    assert outputs(agentq("submit", "chat", *words, "--wait", "--json")) == {"0": "one", "1": "two"}


@pytest.mark.parametrize(
    ("words", "output"),
    [
        (["chat", "prompts.txt"], "one\ntwo"),
        (["chat", "prompts.txt", "--format", "text"], "prompts.txt"),
        (["chat", "Sum up prompts.txt"], "Sum up prompts.txt"),
        (["chat", "https://example.com/robots.txt"], "https://example.com/robots.txt"),
        (["chat", "Node.js"], "Node.js"),
        (["chat", "prompts.csv", "--single"], "prompt\none\ntwo"),
        (["chat", "--file", "orders.csv"], "sku;units\n007;1"),
        (["order", "orders.csv", "--single"], {"sku": "007", "units": 1}),
        (["opener", "prompts.txt"], "prompts.txt"),
    ],
    ids=str,
)
def test_one_input_is_the_files_contents_unless_the_name_is_what_is_meant(agentq, client, words, output):
    assert agentq("submit", *words, "--wait", "--json").json["output"] == output


def test_a_table_on_stdin_is_recognised_by_its_header(agentq, client):
    orders = agentq("submit", "order", "--key", "sku", "--wait", "--json", stdin=b"sku\tunits\n007\t1\n")
    prompts = agentq("submit", "chat", "--key", "id", "--wait", "--json", stdin=b"id,body\na,Hello\n")

    assert (outputs(orders), outputs(prompts)) == ({"007": {"sku": "007", "units": 1}}, {"a": "Hello"})


@pytest.mark.parametrize(
    ("words", "stdin", "message"),
    [
        (["chat", "promts.txt"], b"", "promts.txt cannot be read"),
        (["chat", "my promts.csv", "--batch"], b"", "my promts.csv cannot be read"),
        (["chat", "server.log"], b"", "To send its contents, put --file before it"),
        (["chat", ".", "--batch"], b"", "Is a directory"),
        (["order", "orders.xlsx"], b"", "Export the sheet as CSV"),
        (["order"], b"PK\x03\x04\x14\0", "Export the sheet as CSV"),
        (["chat", "-f", "prompts.txt", "-f", "prompts.csv"], b"", "Give the input once"),
        (["order"], b'{"sku": "A", "units": 1, "units": true}', "the field 'units' has two values"),
        (["order"], b"sku,units\nA,1\nB,\n", "stdin, row 3: input.units"),
    ],
    ids=str,
)
def test_what_would_lose_or_misread_an_item_submits_nothing(agentq, client, words, stdin, message):
    outcome = agentq("submit", *words, stdin=stdin)

    assert (outcome.code, client.runs().runs) == (2, [])
    assert message in outcome.err


def test_a_fork_does_not_take_a_files_name_for_its_input(agentq, client):
    run = client.submit("chat", "Hello")
    run.result()

    outcome = agentq("fork", run.id, "1", "--input", "prompts.txt")

    assert (outcome.code, len(client.runs().runs)) == (2, 1)
    assert "prompts.txt is a file" in outcome.err
