"""The graph's layout, and the timeline that is read from real runs' events."""

import random
import time
from itertools import combinations, pairwise

import pytest

from agentq import Agent, Context, Graph, RunFailed, tool
from agentq.graph.outline import outline
from agentq.server.viewer import picture
from agentq.server.viewer.layers import Box, Link, arrange
from agentq.server.viewer.spans import Span, spans
from agentq.server.viewer.timeline import MOST_ROWS, timeline
from agentq.store import catalogue
from agentq.testing import ScriptedModel, call
from tests.server.agents import agents
from tests.support.waiting import PATIENCE, events_of, until


def spans_of(run):
    outline = catalogue.read(run._store, run.info().agent).graph
    return spans(list(run.events(follow=False)), picture.tool_nodes(outline), time.time())


def covers(box, x, y):
    return abs(x - box.x) < box.width / 2 - 0.01 and abs(y - box.y) < box.height / 2 - 0.01


def test_in_any_graph_no_boxes_overlap_and_no_link_runs_through_one():
    for seed in range(60):
        dice = random.Random(seed)
        boxes = [Box(dice.randint(60, 300), dice.choice([34, 34, 200]), margin=18) for _ in range(dice.randint(2, 9))]
        pairs = [(dice.choice(boxes[:-1]), dice.choice(boxes)) for _ in range(dice.randint(1, 14))]
        links = [Link(one, other, Box(dice.randint(10, 90), 16)) for one, other in pairs if one is not other]

        width, height = arrange(boxes, links, boxes[0], boxes[-1])

        placed = [*boxes, *(link.label for link in links)]
        for one, other in combinations(placed, 2):
            assert not covers(
                Box(one.width + other.width, one.height + other.height, x=one.x, y=one.y), other.x, other.y
            )
        for box in placed:
            assert covers(Box(width - box.width + 1, height - box.height + 1, x=width / 2, y=height / 2), box.x, box.y)
        for link in links:
            for box, (x, y) in ((link.source, link.points[0]), (link.target, link.points[-1])):
                assert abs(x - box.x) < box.width / 2 and abs(y - box.y) == pytest.approx(box.height / 2)
            middles = [((x1 + x2) / 2, (y1 + y2) / 2) for (x1, y1), (x2, y2) in pairwise(link.points)]
            assert not any(covers(box, *point) for box in boxes for point in middles)


def test_a_loop_in_a_subgraph_is_drawn_and_counted(local):
    inner, outer = Graph("inner", input=int, output=int), Graph("outer", input=int, output=int)

    @inner.node
    def double(number: int) -> int:
        return number * 2

    @outer.node
    def unused(number: int) -> int:
        return number

    inner.start.to(double).to(double, when=lambda number: number < 8)
    double.to(inner.finish)
    outer.start.to(unused, when=lambda number: number < 0).to(outer.finish)
    outer.start.to(outer.add(inner)).to(outer.finish)
    run = local(Agent("loop", strategy=outer)).submit("loop", 1)

    trail = picture.trail(list(run.events(timeout=PATIENCE)), run.status(), None)
    ((_, drawn),) = [item for shape in picture.draw(outline(outer)).shapes for item in shape.inner]

    assert {(arrow.source, arrow.target): trail.edges[arrow.source, arrow.target] for arrow in drawn.arrows} == {
        ("inner/start", "inner/double"): 1,
        ("inner/double", "inner/double"): 2,
        ("inner/double", "inner/finish"): 1,
    }
    assert (trail.visits["inner/double"], trail.states["inner"], "unused" in trail.states) == (3, "done", False)


def test_a_fork_is_seen_at_the_node_where_it_began(local):
    run = local(*agents()).submit("survey", "How many?")
    until(run.pending)
    fork = run.fork(events_of(run, "node_started")[0].step)
    until(fork.pending)

    assert list(picture.trail(list(fork.events(follow=False)), fork.status(), None).states.values()) == ["waiting"]


def test_a_fan_out_is_one_round_and_a_retry_shows_its_failure_its_wait_and_its_next_attempt(local):
    failed = []

    @tool(retries=1)
    def look(fails: bool) -> str:
        if fails and not failed:
            failed.append(True)
            raise OSError("no route")
        return "seen"

    model = ScriptedModel([call(look, fails=False), call(look, fails=True)], "Done.")
    run = local(Agent("a", tools=[look], model=model)).submit("a", "Go.", start_at=0.05)
    run.result(PATIENCE)

    found = sorted(spans_of(run), key=lambda span: span.step)
    assert [(span.name, span.worker, span.attempt, span.outcome, span.round) for span in found] == [
        ("ask", "local", 1, "done", ()),
        ("look", "local", 1, "done", ("2.1", "2.2")),
        ("look", "local", 1, "failed", ("2.1", "2.2")),
        ("retry of look", "", 1, "done", ()),
        ("look", "local", 2, "done", ("2.1", "2.2")),
        ("send", "local", 1, "done", ()),
    ]
    assert "no route" in found[2].note
    assert len(timeline(spans_of(run)).rounds) == 1


def test_a_nodes_own_calls_are_told_apart_by_round_and_its_sleep_ends_before_them(local):
    def noop() -> None: ...

    def loop(ctx: Context, text: str) -> str:
        for count in (2, 3):
            ctx.llm.call(text)
            ctx.sleep(0.01)
            ctx.environment.execute_tools([call("noop")] * count)
        return text

    run = local(Agent("a", strategy=loop, tools=[noop], model=ScriptedModel(default="Hm."))).submit("a", "Go.")
    run.result(PATIENCE)

    found = spans_of(run)
    assert [len(span.round) for span in found if span.kind == "tool"] == [2, 2, 3, 3, 3]
    assert all(sleep.end <= after.end for sleep, after in pairwise(found) if sleep.kind == "wait")


def test_a_suspended_node_holds_no_worker_and_a_failure_ends_its_span(local):
    def slow(ctx: Context, text: str) -> str:
        ctx.sleep(0.01)
        ctx.ask("Go on?")
        ctx.llm.call(text)
        raise RunFailed("It gave up.")

    run = local(Agent("slow", strategy=slow, model=ScriptedModel("Hello."))).submit("slow", "Hi.")
    (question,) = until(run.pending)
    assert [span.name for span in spans_of(run) if span.outcome == "open"] == ["question: Go on?"]

    run.answer(question.id, "Yes.")
    until(lambda: run.status().ended)

    found = spans_of(run)
    assert [(span.kind, span.outcome) for span in found] == [
        ("node", "done"),
        *[("wait", "done")] * 2,
        ("node", "failed"),
    ]
    assert "It gave up." in found[-1].note


def test_a_days_wait_is_folded_so_that_the_work_around_it_stays_visible():
    day = 86_400
    stretches = [("node", "w", 0, 1), ("wait", "", 1, day), ("node", "w", day, day + 1)]

    drawn = timeline([Span("1", "x", *stretch) for stretch in stretches])

    assert [(bar.left, bar.width) for bar in drawn.lanes["w"]] == [(0, 40), (60, 40)]
    assert (drawn.folds, drawn.ticks[-1]) == ([(40, 20)], (100, day + 1))


def test_a_long_run_shows_its_latest_steps_and_says_how_many_are_left_out():
    drawn = timeline([Span(str(number), "x", "node", "w", number, number + 1) for number in range(MOST_ROWS + 7)])

    assert (drawn.left_out, drawn.lanes["w"][0].span.step, drawn.ticks[0]) == (7, "7", (0, 7))
