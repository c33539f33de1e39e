"""The state, and how its messages stand for the history."""

import json

import pytest

from agentq import Agent, Document, Graph, Hooks, Message, RunFailed
from agentq.strategies import AgentState, PlanActReflectAgent
from agentq.testing import ScriptedModel
from tests.strategies.planners.parts import ADD, DONE, compiled, playing, texts
from tests.support.waiting import PATIENCE, nodes_of


class Notes(AgentState):
    topic: str = "none"
    notes: list[str] = []


def noting(state):
    state.notes.append(state.messages[-1].tool_results[0].text)
    return state


def test_each_run_gets_its_own_copy_of_the_template(local):
    template = Notes(topic="sums", notes=["seed"])
    client = local(compiled(reflecting=noting, base=PlanActReflectAgent(template)))

    for _ in range(2):
        state = client.submit("par", "Go.", output=Notes).result(PATIENCE)
        assert state == Notes(topic="sums", notes=["seed", "3"], answer="Done.", rounds=1, calls_made=1)
    assert template.notes == ["seed"]


def test_an_input_can_hold_several_messages_and_values_for_the_fields(local):
    class Job(AgentState):
        topic: str

    client = local(compiled(playing(DONE), base=PlanActReflectAgent(Job)))
    said = [Message.user("One."), {"role": "assistant", "content": "Two."}, {"role": "user", "content": "Three."}]
    run = client.submit("par", {"messages": said, "state": {"topic": "sums"}})

    assert run.result(PATIENCE)["topic"] == "sums"
    assert texts(run.history()) == ["One.", "Two.", "Three.", "Done."]
    assert [message.role for message in run.history()] == ["user", "assistant"] * 2


def test_an_input_can_hold_a_document(local):
    run = local(compiled(playing(DONE))).submit("par", ["Read it.", Document.from_bytes(b"text", "text/plain")])
    run.result(PATIENCE)

    assert [part.type for part in run.history()[0].parts] == ["text", "document"]


@pytest.mark.parametrize(("fields", "problem"), [({"topc": "a"}, "'topc'.*topic"), ({"notes": 3}, "Notes: notes: ")])
def test_a_wrong_field_in_the_input_is_named(local, fields, problem):
    run = local(compiled(base=PlanActReflectAgent(Notes))).submit("par", {"messages": "Go.", "state": fields})

    with pytest.raises(RunFailed, match=problem) as failure:
        run.result(PATIENCE)
    assert failure.value.code == "invalid_input"


def test_a_thread_keeps_the_messages_and_gets_the_templates_only_once(local):
    def plan(state):
        return " ".join(texts(state.messages))

    client = local(compiled(plan, base=PlanActReflectAgent(AgentState(messages=[Message.user("Seed.")]))))

    assert client.submit("par", "A.", thread="t").result(PATIENCE)["answer"] == "Seed. A."
    assert client.submit("par", "B.", thread="t").result(PATIENCE)["answer"] == "Seed. A. Seed. A. B."


def test_no_value_between_nodes_holds_the_conversation(local):
    passed = []

    class Watch(Hooks):
        def after_node(self, ctx, output):
            passed.append(output.model_dump_json())

    run = local(compiled(playing(ADD, ADD, DONE), callback_manager=Watch())).submit("par", "Go.")

    assert "messages" not in run.result(PATIENCE)
    assert len(passed) == len(run.history()) - 1 == 7
    assert [value for value in passed if "messages" in json.loads(value)] == []


def test_the_messages_and_the_models_conversation_are_one(local):
    model = ScriptedModel("Reply.")

    def plan(ctx, state):
        state.messages.append(Message.user("Added."))
        copy = state.model_copy(deep=True)
        ctx.llm.call()
        assert state.messages[-1].text == "Reply."
        assert len(state.model_dump()["messages"]) == 3
        return copy

    run = local(compiled(plan, model=model)).submit("par", "Go.")

    assert run.result(PATIENCE)["answer"] == "Reply."
    assert texts(model.requests[0].messages) == ["Go.", "Added."]
    assert texts(run.history()) == ["Go.", "Added.", "Reply."]


def assign(state):
    state.messages = [state.messages[0], Message.assistant("Summary.")]


def splice(state):
    del state.messages[1:]
    state.messages += [Message.assistant("Summary.")]


def copy(state):
    return state.model_copy(update={"messages": [*state.messages[:1], Message.assistant("Summary.")]})


@pytest.mark.parametrize("rewrite", [assign, splice, copy])
def test_a_node_can_rewrite_the_messages_and_the_transcript_stays_whole(local, rewrite):
    def plan(state):
        return " ".join(texts(state.messages)) if state.rounds else ADD

    run = local(compiled(plan, reflecting=rewrite)).submit("par", "Go.")

    assert run.result(PATIENCE)["answer"] == "Go. Summary."
    assert texts(run.history()) == ["Go.", "", "3", "Summary.", "Go. Summary."]


def test_a_state_built_afresh_keeps_the_messages_and_the_counts(local):
    def plan(state):
        return f"{len(state.messages)} messages" if state.rounds else ADD

    agent = compiled(plan, reflecting=lambda state: Notes(topic="new"), base=PlanActReflectAgent(Notes))
    state = local(agent).submit("par", "Go.", output=Notes).result(PATIENCE)

    assert state == Notes(topic="new", answer="3 messages", rounds=1, calls_made=1)


@pytest.mark.parametrize(
    "plan",
    [lambda state: "Done.", lambda state: DONE, lambda state: [DONE], lambda ctx, state: ctx.llm.call()],
    ids=["text", "message", "messages", "reply"],
)
def test_a_node_may_return_what_it_says_in_place_of_the_state(local, plan):
    run = local(compiled(plan, model=ScriptedModel("Done."))).submit("par", "Go.")

    assert run.result(PATIENCE)["answer"] == "Done."
    assert texts(run.history()) == ["Go.", "Done."]


def test_nodes_may_be_async(local):
    async def plan(ctx, state):
        await ctx.asleep(0.01)
        return await ctx.llm.acall() if state.rounds else ADD

    async def reflect(state):
        state.messages.append(Message.user("Go on."))
        return state

    run = local(compiled(plan, reflecting=reflect, model=ScriptedModel("Done."))).submit("par", "Go.")

    assert run.result(PATIENCE)["answer"] == "Done."
    assert texts(run.history()) == ["Go.", "", "3", "Go on.", "Done."]


def test_an_answer_that_a_node_set_stands(local):
    def plan(state):
        state.answer = "Mine."
        return DONE

    assert local(compiled(plan)).submit("par", "Go.").result(PATIENCE)["answer"] == "Mine."


def set_wrongly(state):
    state.topic = 3


def append_wrongly(state):
    state.notes.append(3)


@pytest.mark.parametrize(
    ("plan", "problem"),
    [
        (lambda state: 3, "gave a int. Return the Notes"),
        (lambda state: AgentState(), "gave a AgentState. Return the Notes"),
        (lambda state: state.messages.append("Text."), r"Message\.user"),
        (set_wrongly, "topic"),
        (append_wrongly, "notes"),
    ],
)
def test_a_node_that_spoils_the_state_fails_the_run(local, plan, problem):
    run = local(compiled(plan, base=PlanActReflectAgent(Notes))).submit("par", "Go.")

    with pytest.raises(RunFailed, match=f"(?s)'PLAN'.*{problem}"):
        run.result(20)


def test_a_message_that_a_hook_adds_joins_the_conversation(local):
    class Remind(Hooks):
        def after_node(self, ctx, state):
            if ctx.node == "REFLECT":
                state.messages.append(Message.user("Reminder."))

    run = local(compiled(callback_manager=Remind())).submit("par", "Go.")
    run.result(PATIENCE)

    assert texts(run.history())[-3:] == ["Noted.", "Reminder.", "Done."]


def test_its_graph_is_a_subgraph_that_brings_its_tools(local):
    graph = Graph("outer", input=str, output=str)
    graph.start.to(graph.add(compiled().graph)).transform(lambda state: state.answer).to(graph.finish)

    run = local(Agent("outer", strategy=graph)).submit("outer", "Go.")

    assert run.result(PATIENCE) == "Done."
    assert nodes_of(run) == ["par/PLAN", "par/ACT", "par/REFLECT", "par/PLAN"]
    assert "3" in texts(run.history())
