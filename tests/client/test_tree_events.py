import asyncio

import pytest

from agentq import Agent, InvalidInput, Message, Reply, RunFailed, tool
from agentq.llm.messages import ProviderBlock, Text
from agentq.testing import Fault, ScriptedModel, call
from tests.support.runs import has_results
from tests.support.waiting import PATIENCE, events_of, until

LONG = "a long result " * 100


@tool(approval=True)
def refund(order: str) -> str:
    return LONG


def family():
    clerk = Agent("clerk", tools=[refund], model=ScriptedModel(call(refund, order="A1"), "Refunded."))
    manager = Agent("manager", tools=[clerk.as_tool()], model=ScriptedModel(call("clerk", input="Go."), "Seen to."))
    return Agent("boss", tools=[manager.as_tool()], model=ScriptedModel(call("manager", input="Go."), "All done."))


def followed(run):
    seen = []
    for event in run.events(children=True, timeout=PATIENCE):
        seen.append(event)
        if event.type == "asked":
            run.approve(event.id)
    return seen


def story(events):
    agents = {event.run_id: event.agent for event in events if event.type == "run_started"}
    told = ("run_started", "tool_called", "asked", "tool_started", "tool_finished", "text_delta", "run_ended")
    return [f"{agents[event.run_id]} {event.type}" for event in events if event.type in told]


def test_one_stream_tells_what_a_whole_tree_does_as_it_happens(local):
    client = local(family())
    run = client.submit("boss", "Refund A1.")

    seen = followed(run)

    assert story(seen) == [
        *(
            f"{agent} {type}"
            for agent in ("boss", "manager")
            for type in ("run_started", "tool_called", "tool_started")
        ),
        *("clerk run_started", "clerk tool_called", "boss asked", "clerk tool_started"),
        *(
            f"{agent} {type}"
            for agent in ("clerk", "manager", "boss")
            for type in ("tool_finished", "text_delta", "run_ended")
        ),
    ]
    _, manager, clerk = (event for event in seen if event.type == "run_started")
    _, delegated, called = (event for event in seen if event.type == "tool_called")
    (asked,) = (event for event in seen if event.type == "asked")
    assert (clerk.parent, clerk.parent_step.rpartition(".")[0]) == (manager.run_id, delegated.step)
    assert (called.arguments, asked.for_run, asked.for_step) == ({"order": "A1"}, clerk.run_id, called.step)
    assert [event.result for event in seen if event.type == "tool_finished"] == [LONG, "Refunded.", "Seen to."]
    assert {event.run_id for event in run.events()} == {run.id}
    assert {event.run_id for event in client.get(manager.run_id).events(children=True)} == {
        manager.run_id,
        clerk.run_id,
    }
    store = client._core.store
    streams = store.redis.scan_iter(store.key("run", "*"), count=5000, _type="stream")
    stored = repr([store.redis.xrange(key) for key in streams])
    assert (stored.count("a long result"), stored.count("All done.") <= 2) == (0, True)


def test_a_trees_stream_resumes_from_every_cursor(local):
    run = local(family()).submit("boss", "Refund A1.")
    followed(run)
    events = list(run.events(children=True))

    for place, event in enumerate(events, 1):
        assert list(run.events(event.cursor, children=True)) == events[place:]
    assert [event.type for event in run.events(events[-2].cursor)] == ["run_ended"]
    with pytest.raises(InvalidInput, match="not a cursor"):
        list(run.events("1-2.", children=True))


def test_an_ended_tree_with_no_pointers_as_the_release_left_it_still_gives_one_stream(local):
    client = local(family())
    run = client.submit("boss", "Refund A1.")
    seen = followed(run)
    client._core.store.redis.delete(client._core.store.key("tree", run.id))

    events = list(run.events(children=True))

    assert sorted(story(events)) == sorted(story(seen))
    assert list(run.events(events[20].cursor, children=True)) == events[21:]


def test_a_childs_text_arrives_piece_by_piece_and_a_cancel_ends_the_child_first(local, api):
    text = "word " * 40
    server = api(ScriptedModel(Fault(kind="hang", text=text)), delta_seconds=0.05)
    writer = Agent("writer", model=server.claude())
    boss = Agent("boss", tools=[writer.as_tool()], model=ScriptedModel(call("writer", input="Go.")))
    run, pieces, ended = local(boss).submit("boss", "Go."), [], []

    for event in run.events(children=True, timeout=PATIENCE):
        if event.type == "text_delta":
            pieces.append(event.text)
            if "".join(pieces) == text:
                run.cancel()
        elif event.type == "run_ended":
            ended.append(event.run_id == run.id)

    assert (len(pieces) > 2, ended) == (True, [False, True])


def test_reasoning_streams_apart_from_text_and_without_secrets(local, api):
    thought = "The key is hunter2-hunter2-hunter2, so I must not say it. " * 3
    thinking = ProviderBlock(block={"type": "thinking", "thinking": thought, "signature": "s"})
    model = ScriptedModel(Reply(message=Message(role="assistant", parts=[thinking, Text(text="No.")])))
    client = local(Agent("a", model=api(model).claude()), secrets_key="k" * 43 + "=")
    run = client.submit("a", "The key?", secrets={"key": "hunter2-hunter2-hunter2"})

    assert list(run.text(PATIENCE))[-1] == "No."
    reasoning = "".join(event.text for event in events_of(run, "reasoning_delta"))
    assert (reasoning.count("so I must not say it. "), "hunter2" in reasoning) == (3, False)


def test_a_denied_call_is_shown_once_and_has_its_result(local):
    model = ScriptedModel().when(has_results, "Sorry.").on("Go.", call(refund, order="A1"))
    run = local(Agent("a", tools=[refund], model=model)).submit("a", "Go.")
    run.deny(until(run.pending)[0].id, "Too late.")
    run.result(PATIENCE)

    called, finished = events_of(run, "tool_called", "tool_started", "tool_finished")
    assert (called.step, called.call_id) == (finished.step, finished.call_id)
    assert "Too late." in finished.result


def test_astream_gives_the_events_then_the_result_or_the_failure():
    async def main():
        stream = family().astream("Refund A1.", children=True, timeout=PATIENCE)
        texts = []
        async for event in stream:
            if event.type == "asked":
                await stream.run.approve(event.id)
            texts += [event.text] if event.type == "text_delta" else []
        assert (texts, await stream.run.result()) == (["Refunded.", "Seen to.", "All done."], "All done.")
        with pytest.raises(RunFailed):
            _ = [event async for event in Agent("a", model=ScriptedModel(ValueError())).astream("Go.")]

    asyncio.run(main())
