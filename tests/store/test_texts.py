"""Large values are stored once, and come back as they were."""

import json
import random
import statistics
from functools import cache

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agentq import Agent, Context, Graph, NotFound, StorageKey
from agentq.store import histories, texts
from agentq.store.cutting import cut
from agentq.strategies import parallel_map
from agentq.testing import ScriptedModel
from tests.support.trees import metered

ROWS = StorageKey("rows", list[str])


def words(number, count, letters="abcdefghij"):
    chance = random.Random(number)
    return " ".join("".join(chance.choices(letters, k=5)) for _ in range(count))


@settings(max_examples=60)
@given(st.text(min_size=1, max_size=30), st.integers(1, 3000), st.integers(0, 300), st.booleans())
def test_any_value_comes_back_and_no_text_has_a_mark(unit, repeats, rows, numbered):
    value = {"text": unit * repeats, "rows": [f"{row * numbered}{unit * (row % 40)}" for row in range(rows)]}
    pack = texts.Packer()
    document = pack(value)

    assert texts.unpack(texts.with_stand_ins(document), pack.texts) == value
    assert document.startswith("{")
    assert not any(map(texts.marks, pack.texts.values()))


@pytest.mark.parametrize("length", [2, 511, 512, 513, 1025, 16385, 32768, 32769, 600_000])
def test_the_pieces_make_the_text(length):
    for text in ("x" * length, words(1, length, "a語🙂")[:length]):
        assert "".join(cut(text)) == text
        assert cut(text)[0]
        assert max(map(len, cut(text))) <= 250_000


GROWTHS = {
    "a list": lambda items: items,
    "a list, at its front": lambda items: items[::-1],
    "a dict": lambda items: dict(enumerate(items)),
    "a string": "\n".join,
    "a list of long strings": lambda items: [item * 3 for item in items],
    "a list of the same item": lambda items: ["same" * 50] * len(items),
}


@cache
def lines_of(letters):
    return [words(number, 33, letters) for number in range(3010)]


@pytest.mark.parametrize("letters", ["abcdefghij", "日本語の文章です"])
@pytest.mark.parametrize("growth", GROWTHS)
def test_a_step_that_adds_a_little_to_a_value_stores_no_more_when_the_value_is_ten_times_as_large(growth, letters):
    items = lines_of(letters)

    def stored_by_a_typical_step(size):
        known, stored = {}, []
        for count in range(size, size + 11):
            pack = texts.Packer(known)
            document = pack({"value": GROWTHS[growth](items[:count]), "step": count})
            stored.append(len(document) + sum(map(len, pack.texts.values())))
            known |= pack.texts
        return statistics.median(stored)

    assert stored_by_a_typical_step(3000) < min(3 * stored_by_a_typical_step(300), 8000)


def test_a_commit_with_many_documents_keeps_little_in_place():
    pack, values = texts.Packer(), [{"call": number, "rows": list(range(3000))} for number in range(500)]
    documents = [pack(value) for value in values]

    assert sum(map(len, documents)) < 1_100_000
    assert [texts.unpack(document, pack.texts) for document in documents] == values


def test_the_checkpoints_of_a_growing_list_share_it_and_each_can_be_forked(local):
    graph = Graph("grow", input=list[str], output=list[str])

    @graph.node
    def add(items: list[str]) -> list[str]:
        return [*items, words(len(items), 30)]

    graph.start.to(add)
    add.to(add, when=lambda items: len(items) < 1030)
    add.to(graph.finish)
    client, items = local(Agent("a", strategy=graph)), [words(number, 30) for number in range(1030)]
    store = client._core.store

    run = client.submit("a", items[:1000])
    assert run.result(60) == items
    kept = sum(store.redis.memory_usage(store.key(name, run.id), samples=0) for name in ("run", "texts"))
    assert kept < 5 * len(json.dumps(items))
    assert run.fork("27").result(60) == items


def mapping(branch):
    graph = Graph("g", input=int, output=list[str])

    @graph.node
    def load(ctx: Context, rows: int) -> list[int]:
        ctx.storage.set(ROWS, [words(row, 15) for row in range(rows)])
        return list(range(20))

    graph.start.to(load).to(graph.add(parallel_map("each", branch))).to(graph.finish)
    return Agent("a", strategy=graph)


def test_storage_that_no_branch_reads_does_not_move_with_the_branches(local):
    def ignore(number: int) -> str:
        return str(number)

    client = local(mapping(ignore))
    client.submit("a", 0).result(60)
    with metered(client._core.store) as work:
        client.submit("a", 20_000).result(60)

    assert work.bytes < 2 * 20_000 * 92


def test_large_storage_is_read_by_branches_conditions_and_forks_and_a_change_is_adopted(local):
    side = Graph("side", input=int, output=str)

    @side.node
    def change(ctx: Context, row: int) -> str:
        rows = ctx.storage.get_value(ROWS)
        ctx.storage.set(ROWS, [*rows, f"added by {row}"])
        return rows[row]

    side.start.to(change).to(side.finish)
    graph, rows = Graph("g", input=int, output=list[str]), [words(row, 15, 'a"\t\n語') for row in range(2000)]

    @graph.node(branches=[side])
    def spread(ctx: Context, unused: int) -> list[str]:
        ctx.storage.set(ROWS, rows)
        ends = ctx.branch([(side, 5), (side, 1999)])
        ctx.adopt(ends[1])
        return [end.output for end in ends]

    @graph.node
    def read(ctx: Context, found: list[str]) -> list[str]:
        return [*found, *ctx.storage.get_value(ROWS)]

    graph.start.to(spread).to(read, when=lambda ctx, found: len(ctx.storage.get_value(ROWS)) == 2001).to(graph.finish)
    run = local(Agent("a", strategy=graph)).submit("a", 0)

    assert run.result(60) == run.fork("2").result(60) == [rows[5], rows[1999], *rows, "added by 1999"]


@pytest.mark.parametrize("moment", ["before", "after"])
def test_a_fork_of_a_run_that_is_deleted_meanwhile_is_refused(local, monkeypatch, moment):
    graph = Graph("g", input=str, output=str)

    @graph.node
    def talk(ctx: Context, text: str) -> str:
        return ctx.llm.call(text).text

    @graph.node
    def repeat(text: str) -> str:
        return text

    graph.start.to(talk).to(repeat).to(graph.finish)
    client, copy = local(Agent("a", strategy=graph, model=ScriptedModel(default="hi"))), histories.copy
    (run := client.submit("a", "hello")).result(60)

    def racing(*arguments):
        if moment == "after":
            copy(*arguments)
        run.delete()
        copy(*arguments)

    monkeypatch.setattr(histories, "copy", racing)

    with pytest.raises(NotFound, match="No run has the id"):
        run.fork("2")
    assert client.runs().runs == []
