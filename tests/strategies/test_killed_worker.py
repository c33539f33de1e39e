from collections import Counter

from agentq.testing import ScriptedModel, call
from tests.strategies.every_kind import hold
from tests.strategies.kit import said
from tests.support.waiting import events_of, nodes_of, until

EXPECTED = {
    "sequential": "=worked =passed",
    "chord": "=worked =passed",
    "typed": ["=worked", "=passed"],
    "react": "=worked",
    "compression": "My notes on the conversation so far:\n\nchunk from Go.\n\nchunk from Continue.",
    "task": "=worked =passed",
    "verification": {"successful": True, "feedback": "=worked =passed", "input": "Go."},
    "retry": {"output": "something else.", "success": True, "attempts": 2},
    "select": "something else.",
    "fold": "something. & something else.",
    "map": ["something.", "something else.", "something."],
    "functional": "something. worked something else.",
    "parent": "==worked =passed",
}


def answer(request, ledger):
    """Depends on the request alone, so that a repeated request shows in the ledger and not in the result."""
    kind, messages = request.system, said(request.messages)
    got = [text for text in messages if text.startswith("=")]
    ledger.note(f"model {kind} {messages}")
    if "Say " in messages[-1]:
        return messages[-1].rpartition("Say ")[2]
    if kind == "react":
        if got and not request.allow_tools:
            hold(ledger, kind)
        return "Hmm." if not request.allow_tools else got[0] if got else call("work", name=kind)
    if kind == "compression":
        if request.allow_tools:
            return messages[1] if "My notes" in str(messages) else call("work", name=f"{kind} {len(got)}")
        if messages[0] != "Go.":
            hold(ledger, kind)
        return f"chunk from {messages[0]}"
    if kind == "parent":
        return got[0] if got else call("child", input="Go.")
    calls = [call("work", name=kind), call("held", name=kind)]
    if kind == "typed":
        return calls[len(got)] if len(got) < 2 else '["{}", "{}"]'.format(*got)
    if not got:
        return calls
    if kind == "verification":
        return call("finish_task", successful=True, feedback=got[0])
    return call("finish_task", result=got[0]) if kind == "task" else got[0]


def test_every_kind_of_strategy_survives_its_worker_and_repeats_only_the_step_that_was_cut_short(fleet, api):
    ledger = fleet.ledger
    server = api(ScriptedModel(default=lambda request: answer(request, ledger)))

    def start_worker(**options):
        return fleet.start("tests.strategies.every_kind", "-c", "32", environment=server.environment, **options)[0]

    def submit_all():
        return {kind: fleet.client.submit(kind, ["a", "slow", "b"] if kind == "map" else "Go.") for kind in EXPECTED}

    def noted():
        return Counter(entry["name"] for entry in ledger.entries())

    # The lease is short only to be quick about the takeover: the first worker must not lose a step before it dies.
    fleet.configure(lease_seconds=4)
    doomed, killed = start_worker(), submit_all()
    until(lambda: sum(name.startswith("held") for name in noted()) == len(EXPECTED), "every run being midway")
    until(lambda: events_of(killed["chord"], "tool_finished"))
    for kind, quick in {"select": 1, "fold": 1, "map": 2}.items():
        until(lambda kind=kind, quick=quick: len(nodes_of(killed[kind])) == quick)
    doomed.kill()
    ledger.open("gate")
    start_worker(fresh=True)  # With another hash seed, as after a real crash.

    assert {kind: run.result(120) for kind, run in killed.items()} == EXPECTED
    with_the_kill = noted()

    calm = submit_all()
    assert {kind: run.result(120) for kind, run in calm.items()} == EXPECTED
    undisturbed = noted() - with_the_kill

    assert undisturbed - with_the_kill == Counter()
    repeated = sorted(" ".join(name.split()[:2]) for name in (with_the_kill - undisturbed).elements())
    held = [f"held {'child' if kind == 'parent' else kind}" for kind in EXPECTED]
    # These two were killed inside a model call, which had not finished.
    assert repeated == sorted([*held, "model compression", "model react"])
    for kind in EXPECTED:
        assert sorted(nodes_of(killed[kind])) == sorted(nodes_of(calm[kind])), kind
        assert said(killed[kind].history()) == said(calm[kind].history()), kind
        assert killed[kind].info().model_calls == calm[kind].info().model_calls, kind
