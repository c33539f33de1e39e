"""A deploy changes what a waiting node or tool gives to `ctx.run` or `ctx.map`."""

from types import ModuleType

import pytest

from agentq import Agent, Context, ToolContext, tool
from agentq.engine.phrases import Phrases
from agentq.engine.runtime import Runtime
from agentq.graph.blueprint import Blueprint
from agentq.testing import ScriptedModel, call
from tests.support.runs import release, waits_for
from tests.support.waiting import PATIENCE, events_of, until

prompts = ModuleType("prompts")
prompts.CHECK = """
    Check {name} with care.
    Be brief.
"""


def by_helper(name):
    return prompts.CHECK.format(name=name)


def same(value: object) -> object:
    return value


def outputs(items):
    return [item.output for item in items]


@pytest.fixture
def deploy(local, monkeypatch):
    """Gives the run of a node that has called `old`, and is entered again as `new`."""

    def deploy(old, new):
        def work(ctx: Context, names: list[str]) -> object:
            result = code(ctx, names)
            ctx.ask("Go on?")
            return result

        code = old
        monkeypatch.setattr(Blueprint, "version", property(lambda agent: str(id(code))))
        monkeypatch.setattr(Runtime, "versions", property(lambda it: dict.fromkeys(it.agents, str(id(code)))))
        client = local(Agent("parent", strategy=work), Agent("echo", strategy=same), Agent("other", strategy=same))
        until((run := client.submit("parent", ["a.pdf", "b.pdf", "c.pdf"])).pending)
        code = new
        release(run)
        return run

    return deploy


REWORDED = {
    "a prompt": (
        lambda ctx, names: ctx.run("echo", f"Read {names[0]}."),
        lambda ctx, names: ctx.run("echo", f"Please read the invoice '{names[0]}', and be brief!"),
        "Read a.pdf.",
    ),
    "a prompt with no values": (
        lambda ctx, names: ctx.run("echo", "Draft."),
        lambda ctx, names: ctx.run("echo", "Write a draft"),
        "Draft.",
    ),
    "a field": (
        lambda ctx, names: ctx.run("echo", {"task": "Be strict.", "files": names[:1]}),
        lambda ctx, names: ctx.run("echo", {"files": names[:1], "task": "Be kind."}),
        {"task": "Be strict.", "files": ["a.pdf"]},
    ),
    "a map, into a template of another module": (
        lambda ctx, names: outputs(ctx.map("echo", [f"Read: {name}" for name in names])),
        lambda ctx, names: outputs(ctx.map("echo", map(by_helper, names))),
        ["Read: a.pdf", "Read: b.pdf", "Read: c.pdf"],
    ),
    "a map whose keys name its items": (
        lambda ctx, names: outputs(ctx.map("echo", {"style": "Is it tidy?", "bugs": "Is it right?"})),
        lambda ctx, names: outputs(ctx.map("echo", {"style": "Is it neat?", "bugs": "Is it right?"})),
        ["Is it tidy?", "Is it right?"],
    ),
}
OTHER_WORK = {
    "another item": (
        lambda ctx, names: ctx.run("echo", f"Read {names[0]}."),
        lambda ctx, names: ctx.run("echo", f"Check {names[1]}."),
    ),
    "another name": (lambda ctx, names: ctx.run("echo", "New York"), lambda ctx, names: ctx.run("echo", "San Jose")),
    "another agent": (lambda ctx, names: ctx.run("echo", "Read it."), lambda ctx, names: ctx.run("other", "Read it.")),
    "another order": (lambda ctx, names: ctx.run("echo", names), lambda ctx, names: ctx.run("echo", names[::-1])),
    "another sign": (
        lambda ctx, names: ctx.run("echo", f"Pay {len(names)}."),
        lambda ctx, names: ctx.run("echo", f"Pay {-len(names)}."),
    ),
    "a map that is reworded and reordered": (
        lambda ctx, names: outputs(ctx.map("echo", [f"Read {name}." for name in names])),
        lambda ctx, names: outputs(ctx.map("echo", [f"Check {name}." for name in reversed(names)])),
    ),
    "a list of whole sentences": (
        lambda ctx, names: outputs(ctx.map("echo", ["Is it tidy?", "Is it right?"])),
        lambda ctx, names: outputs(ctx.map("echo", ["Is it tidy?", "Is it fast?"])),
    ),
    "another key": (
        lambda ctx, names: outputs(ctx.map("echo", {"style": "Is it tidy?"})),
        lambda ctx, names: outputs(ctx.map("echo", {"speed": "Is it fast?"})),
    ),
}


@pytest.mark.parametrize("change", REWORDED)
def test_the_results_stand_if_only_the_words_have_changed(deploy, change):
    old, new, expected = REWORDED[change]

    run = deploy(old, new)

    assert run.result(PATIENCE) == expected
    assert [(event.call, event.kind) for event in events_of(run, "reply_kept")] == [(1, "run")]


@pytest.mark.parametrize("change", OTHER_WORK)
def test_a_result_is_not_given_for_other_work(deploy, change):
    run = deploy(*OTHER_WORK[change])

    waits_for(run, "held for code that fits")
    assert events_of(run, "reply_kept") == []


def test_a_tool_may_reword_what_it_gives_its_child(local, monkeypatch):
    def wait(ctx: Context, text: str) -> str:
        return f"{text} {ctx.ask('Fine?')}"

    @tool
    def review(ctx: ToolContext, path: str) -> str:
        return ctx.run("reviewer", template % path)

    template, model = "Review %s.", ScriptedModel(call(review, path="a.py"), "Done.")
    monkeypatch.setattr(Blueprint, "version", property(lambda agent: template))
    monkeypatch.setattr(Runtime, "versions", property(lambda runtime: dict.fromkeys(runtime.agents, template)))
    run = local(Agent("coder", tools=[review], model=model), Agent("reviewer", strategy=wait)).submit("coder", "Go.")
    until(run.pending)
    template = "Look hard at %s."

    release(run, "Yes.")

    assert run.result(PATIENCE) == "Done."
    assert run.history()[2].tool_results[0].text == "Review a.py. Yes."


def test_a_phrase_is_not_cut_out_of_a_longer_word():
    assert Phrases(lambda name: f"Read {name}").taken_from("Read Readme.md") == "Readme.md"
