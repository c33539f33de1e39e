from functools import reduce
from typing import Annotated, Any

import pytest
from pydantic import BaseModel, Field

from agentq import Agent, ConfigError, InvalidInput, NotFound
from agentq.core import limits
from agentq.errors import TooLarge
from agentq.testing import ScriptedModel, call
from tests.support.runs import echoing, failure_of, has_results, keys_of, last_results
from tests.support.waiting import PATIENCE


class Box(BaseModel):
    inside: Any


def same(value: Any) -> Any:
    return value


def nested(depth):
    return reduce(lambda inner, _: [inner], range(depth), 1)


def test_an_input_may_be_8_mb_and_no_more(local):
    def length(text: str) -> int:
        return len(text)

    client, most = local(Agent("length", strategy=length)), 8 * 1024 * 1024 - len('""')

    assert client.submit("length", "x" * most).result(PATIENCE) == most
    with pytest.raises(TooLarge, match="the limit is 8,388,608"):
        client.submit("length", "x" * (most + 1))


def test_json_may_be_100_levels_deep_and_no_more(local):
    client, loop = local(Agent("same", strategy=same)), []
    loop.append(loop)

    assert client.submit("same", nested(100)).result(PATIENCE) == nested(100)
    for deep in (nested(101), nested(100_000), loop, Box(inside=nested(100))):
        with pytest.raises(InvalidInput, match="more than 100 levels"):
            client.submit("same", deep)


@pytest.mark.parametrize("input", [float("nan"), object(), "\ud800", b"\xff"])
def test_what_json_cannot_hold_is_refused(local, input):
    with pytest.raises(InvalidInput, match="cannot be sent as JSON"):
        local(Agent("same", strategy=same)).submit("same", input)


def test_numbers_and_empty_containers_come_back_as_they_went(local):
    value = {"large": 2**70, "small": 1e-300, "list": [], "map": {}, "none": None, "mark": "\x01" + "0" * 32}

    assert local(Agent("same", strategy=same)).submit("same", value).result(PATIENCE) == value


def test_a_pattern_that_python_cannot_read_is_left_to_the_worker(local):
    def word(text: Annotated[str, Field(pattern=r"^\p{L}+$")]) -> str:
        return text

    client = local(Agent("word", strategy=word))

    assert client.submit("word", "été").result(PATIENCE) == "été"
    assert failure_of(client.submit("word", "7")).code == "invalid_input"


def test_more_than_a_thousand_calls_at_once_fail_the_run_before_any_starts(local):
    started = []

    def note() -> None:
        started.append(1)

    agent = Agent("a", tools=[note], model=ScriptedModel([call("note")] * 1001))

    assert (failure_of(local(agent).submit("a", "Go.")).code, started) == ("fan_out_too_large", [])


@pytest.mark.parametrize(
    "options",
    [
        {"tenant": "t" * 257},
        {"thread": ""},
        {"thread": "\ud800"},
        {"idempotency_key": "k" * 257},
        {"metadata": {"k": "v" * 1025}},
        {"metadata": {"k": 1}},
        {"metadata": dict.fromkeys(map(str, range(33)), "")},
        {"max_steps": 0},
        {"if_busy": "wait"},
    ],
    ids=lambda options: next(iter(options)),
)
def test_an_option_past_its_limit_is_refused_by_name(local, options):
    with pytest.raises(InvalidInput) as refused:
        local(echoing()).submit("echo", "x", **options)

    assert refused.value.field in options
    assert str(refused.value).startswith(refused.value.field)


def test_a_name_may_have_64_plain_characters():
    assert echoing("n" * limits.NAME_LENGTH).name == "n" * 64
    for name in ("n" * 65, "two words"):
        with pytest.raises(ConfigError, match="1 to 64"):
            echoing(name)


def test_a_very_large_tool_result_is_shortened_with_a_mark(local):
    def dump() -> str:
        return "begins " + "x" * 300_000 + " ends"

    model = ScriptedModel(call("dump")).when(has_results, last_results)
    seen = local(Agent("a", tools=[dump], model=model)).submit("a", "Go.").result(PATIENCE)

    assert (seen[:7], seen[-5:], len(seen) < 100_100) == ("begins ", " ends", True)
    assert "[... 200,012 characters left out ...]" in seen


@pytest.mark.parametrize("text", ["a b:c*{d}%s", "\0\r\n\x01", "']) redis.call('x') --", "名前🙂" * 85, '\\u0000"/'])
def test_any_text_in_a_key_a_thread_or_metadata_stays_text(local, text):
    client = local(echoing())
    names = {"tenant": text, "thread": text, "metadata": {text: text}}
    run = client.submit("echo", text, idempotency_key=text, **names)
    batch = client.submit_many("echo", {text: text})

    assert run.result(PATIENCE) == batch.run(text).result(PATIENCE) == text
    (found,) = client.runs(**names).runs
    assert (found.id, found.tenant, found.thread, found.metadata) == (run.id, text, text, {text: text})
    assert [item.key for item in batch.results()] == [text]
    assert not [key for key in keys_of(client) if text in key]
    for find in (client.get, client.batch, run.approve):
        with pytest.raises(NotFound):
            find(text)
