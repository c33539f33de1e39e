"""Tools that hand out a token and defer. What kills do to them is in tests/faults/test_deferred.py."""

import asyncio
import json
import logging
from contextlib import suppress
from datetime import timedelta

import pytest

from agentq import Agent, AsyncClient, Conflict, Hooks, Image, InvalidInput, NotFound, Status, ToolContext, tool
from agentq.core import limits
from agentq.core.callback_tokens import Token
from agentq.testing import ScriptedModel, call
from tests.support.farm import Farm
from tests.support.runs import failure_of, has_results, last_results, waits_for
from tests.support.waiting import PATIENCE, events_of, until

PNG = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNkYPhfDwAChwGA60e6kgAAAABJRU5ErkJggg=="


@pytest.fixture
def farm(local):
    return Farm(local)


def is_error(run):
    return [event.is_error for event in events_of(run, "tool_finished")] == [True]


def test_a_deferred_call_waits_on_no_worker_and_its_body_runs_once(farm):
    run = farm.start()
    assert waits_for(run, "callback") == "the callback of the tool render"
    assert (run.status(), run.info().running, run.pending()) == (Status.WAITING, [], [])

    assert farm.client.complete(farm.token(), {"frames": 240}) is True

    assert (run.result(PATIENCE), farm.bodies) == ('{"frames":240}', 1)
    told = events_of(run, "tool_started", "step_waiting", "tool_finished", "asked")
    assert [(event.type, getattr(event, "code", None)) for event in told] == [
        ("tool_started", None), ("step_waiting", "callback"), ("tool_finished", None)
    ]  # fmt: skip


@pytest.mark.parametrize(
    ("result", "text"), [(None, "null"), ("", ""), (False, "false"), ("é" * 9000, "é" * 9000)], ids=range(4)
)
def test_any_result_is_a_result(farm, result, text):
    run = farm.start(farm.tool(), hooks=[Quoting()])
    farm.client.complete(farm.token(), result)
    assert (run.result(PATIENCE), is_error(run)) == (f"<{text}>", False)


class Quoting(Hooks):
    def after_tool(self, ctx, result):
        return f"<{result.text}>"


def test_an_error_reaches_the_model_and_is_not_retried(farm):
    run = farm.start(farm.tool(retries=2))
    farm.client.complete(farm.token(), error="It broke.")
    assert (run.result(PATIENCE), is_error(run), farm.bodies) == ("It broke.", True, 1)


def test_a_callback_that_comes_before_the_wait_counts(farm):
    def render(ctx: ToolContext) -> str:
        farm.client.complete(ctx.callback_token, "early")
        ctx.defer()

    run = farm.start(render)
    assert (run.result(PATIENCE), events_of(run, "step_waiting")) == ("early", [])


def test_a_second_callback_changes_nothing(farm):
    run = farm.start()
    token = farm.token()
    answers = [farm.client.complete(token, "first"), farm.client.complete(token, error="second")]
    assert run.result(PATIENCE) == "first"
    answers += [farm.client.complete(token, "first"), farm.client.complete(token, "third")]
    assert answers == [True, False, True, False]


@pytest.mark.parametrize("timeout", [0, 0.2, timedelta(seconds=0.2)])
def test_a_time_out_is_an_error_result_and_closes_the_token(farm, timeout):
    run = farm.start(farm.tool(timeout, retries=1))
    assert "timed out" in run.result(PATIENCE)
    assert ("unknown" in run.result(), is_error(run), farm.bodies) == (True, True, 1)
    with pytest.raises(Conflict, match="timed out"):
        farm.client.complete(farm.token(), "late")


def test_a_cancelled_runs_token_says_so(farm):
    run = farm.start()
    waits_for(run, "callback")
    run.cancel()
    with pytest.raises(Conflict, match="cancelled"):
        farm.client.complete(token := farm.token(), "late")
    run.delete()
    with pytest.raises(NotFound):
        farm.client.complete(token, "late")


@pytest.mark.parametrize("while_failed", [True, False])
def test_a_failed_run_keeps_its_wait_and_its_outcome_for_a_retry(farm, while_failed):
    run = farm.start()
    waits_for(run, "callback")
    store = farm.client._core.store
    store.redis.zadd(store.key("timers"), {f"{run.id} deadline": 1})
    assert failure_of(run).code == "deadline_exceeded"
    if not while_failed:
        run.retry()
        waits_for(run, "callback")
    farm.client.complete(farm.token(), "done")
    if while_failed:
        run.retry()
    assert (run.result(PATIENCE), farm.bodies) == ("done", 1)


def test_a_token_opens_only_its_own_call(farm):
    run = farm.start(calls=2)
    first, second = sorted((Token.parse(farm.token()) for _ in range(2)), key=lambda token: token.step)
    for wrong in (Token(first.run, second.step, first.secret).text, first.text[:-1], "", "é", None, f"{first.text}A"):
        with pytest.raises(NotFound):
            farm.client.complete(wrong, "forged")
    farm.client.complete(f" {second.text}\n", "two")
    farm.client.complete(first.text, "one")
    assert run.result(PATIENCE) == "one | two"


def test_many_calls_wait_at_once_beside_a_cap_and_keep_their_order(farm):
    run = farm.start(farm.tool(concurrency=2), calls=60)
    tokens = sorted((Token.parse(farm.token()) for _ in range(60)), key=lambda token: int(token.step.split(".")[-1]))
    for number, token in reversed(list(enumerate(tokens))):
        farm.client.complete(token.text, number)
    assert (run.result(PATIENCE), farm.bodies) == (" | ".join(map(str, range(60))), 60)


def test_a_large_result_and_an_image_arrive_as_a_tools_own_would(farm):
    run = farm.start()
    token, result = farm.token(), {"rows": list(range(500_000)), "still": Image(data=PNG, media_type="image/png")}
    assert [farm.client.complete(token, result) for _ in range(2)] == [True, True]
    assert "characters left out" in run.result(PATIENCE)
    assert len(next(filter(has_results, run.history())).tool_results[0].media) == 1


def test_a_bad_outcome_is_refused_and_the_call_still_waits(farm):
    run = farm.start()
    token = farm.token()
    for bad in ({"result": object()}, {"result": "x" * limits.INPUT_BYTES}, {"result": 1, "error": "x"}, {"error": ""}):
        with pytest.raises(InvalidInput):
            farm.client.complete(token, **bad)
    farm.client.complete(token, "fine")
    assert run.result(PATIENCE) == "fine"


def test_every_attempt_has_the_same_token_and_an_outcome_ends_the_retries(farm):
    def render(ctx: ToolContext) -> str:
        farm.accept(ctx)
        if ctx.attempt == 2:
            farm.client.complete(ctx.callback_token, "it had begun")
        raise ConnectionError("No answer.")

    run = farm.start(tool(render, retries=5))
    assert (run.result(PATIENCE), farm.bodies) == ("it had begun", 2)
    assert farm.token() == farm.token()


def test_a_tool_that_returns_after_all_closes_its_token(farm):
    def render(ctx: ToolContext) -> str:
        farm.accept(ctx)
        return "cached"

    assert farm.start(render).result(PATIENCE) == "cached"
    with pytest.raises(Conflict, match="without a callback"):
        farm.client.complete(farm.token(), "late")


def test_a_deferral_stands_though_the_tool_catches_it(farm):
    def render(ctx: ToolContext) -> str:
        farm.accept(ctx)
        with suppress(BaseException):
            ctx.defer()
        return "swallowed"

    run = farm.start(render)
    waits_for(run, "callback")
    farm.client.complete(farm.token(), "done")
    assert run.result(PATIENCE) == "done"


def test_an_async_tool_defers_and_an_async_client_completes(farm):
    async def render(ctx: ToolContext) -> str:
        async def hand_over():
            farm.accept(ctx)
            ctx.defer()

        async with asyncio.TaskGroup() as group:
            group.create_task(hand_over())

    async def complete():
        async with AsyncClient(**dict(farm.client._core.settings)) as client:
            return await client.complete(farm.token(), "done")

    run = farm.start(render)
    waits_for(run, "callback")
    assert (asyncio.run(complete()), run.result(PATIENCE)) == (True, "done")


def test_an_approved_call_that_runs_at_most_once_defers_and_keeps_its_note(farm):
    run = farm.start(farm.tool(approval=True, at_most_once=True))
    run.approve(until(run.pending)[0].id, {"scene": "outro"})
    waits_for(run, "callback")
    farm.client.complete(farm.token(), "done")
    assert (run.result(PATIENCE), farm.bodies) == ("done", 1)
    assert "outro" in next(filter(has_results, run.history())).tool_results[0].note


def test_a_child_runs_wait_shows_in_its_parent(farm, local):
    child = farm.agent(farm.tool()).as_tool()
    model = ScriptedModel(call(child, input="go")).when(has_results, last_results)
    client = local(Agent("top", tools=[child], model=model))
    run = client.submit("top", "go")
    waits_for(run, "callback")
    client.complete(farm.token(), "done")
    assert run.result(PATIENCE) == "done"


def test_the_token_stays_out_of_the_record_and_the_log(farm, caplog):
    def render(ctx: ToolContext) -> str:
        farm.accept(ctx)
        ctx.progress(f"Posted {ctx.callback_token}")
        if ctx.attempt == 1:
            raise ConnectionError(f"No answer for /v1/callbacks/{ctx.callback_token}")
        ctx.defer()

    caplog.set_level(logging.INFO)
    run = farm.start(tool(render, retries=1))
    waits_for(run, "callback")
    token = farm.token()
    farm.client.complete(token, {"callback": token})
    assert run.result(PATIENCE) == '{"callback":"aqcb_***"}'
    shown = [run.export(), list(run.events()), run.info(), farm.client._core.settings.redact(caplog.text)]
    assert Token.parse(token).secret not in json.dumps(shown, default=str)


@pytest.mark.parametrize(("timeout", "said"), [(None, "Hand out ctx.callback_token"), ("1h", "Give seconds")])
def test_a_wait_that_could_not_work_is_refused(farm, timeout, said):
    def render(ctx: ToolContext) -> str:
        ctx.defer(timeout)

    assert said in farm.start(render).result(PATIENCE)


def test_no_token_is_given_before_a_call_is_approved(farm):
    run = farm.start(farm.tool(approval=lambda ctx, arguments: ctx.callback_token))
    assert ("for the tool's own function" in run.result(PATIENCE), farm.bodies) == (True, 0)
