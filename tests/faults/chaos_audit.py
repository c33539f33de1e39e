"""Judges a chaos run by what the workers noted and what the runs recorded. Most checks yield what is wrong."""

from collections import Counter, defaultdict
from itertools import dropwhile, takewhile


def repeats(calls, events, failures=()):
    """Gives how many calls were made again although they had been recorded, and how many because they had not."""
    calls = list(calls)
    for failure in failures:  # A `Fallback` makes a call that failed again within the same attempt.
        if calls.count(failure) > 1:
            calls.remove(failure)
    recorded_by = defaultdict(list)
    for event in events:
        if event.type in ("tool_finished", "model_finished"):
            recorded_by[event.run_id, event.step].append(event.attempt)
    attempts = defaultdict(lambda: defaultdict(list))
    for call in calls:
        attempts[call["run"], call["step"]][call["name"]].append(call["attempt"])
    # The same call under a second step, or in a second child run, is a repeat too.
    names = [name for by_name in attempts.values() for name in by_name]
    recorded, unrecorded = len(names) - len(set(names)), 0
    for step, by_name in attempts.items():
        recorded += max(len(recorded_by[step]) - len(by_name), 0)
        # A step makes its calls one after another, so they are recorded in the order in which they first began.
        for made_in, recorded_in in zip(by_name.values(), recorded_by[step], strict=False):
            unfinished = {attempt for attempt in made_in if attempt < recorded_in}
            unrecorded += len(unfinished)
            recorded += max(len(made_in) - len(unfinished) - 1, 0)
    return recorded, unrecorded


def differs(what, found, expected):
    if found != expected:
        yield f"{what}: {found!r:.300} for {expected!r:.300}"


def tree_stream(own, merged):
    """A tree's stream has the events of each of its runs, up to that run's end, once and in their order."""

    def of_run(id, events):
        return list(
            takewhile(lambda e: e[0] != "run_ended", ((e.type, e.step, e.time) for e in events if e.run_id == id))
        )

    for id in {event.run_id for event in (*own, *merged)}:
        yield from differs(f"the tree's stream of {id}", of_run(id, merged), of_run(id, own))
    yield from differs(
        "ends in the tree's stream", *(sum(e.type == "run_ended" for e in each) for each in (merged, own))
    )


def end_hooks(calls, status, agents, events):
    """`on_end` of each agent that had a run is called with its status, and again only in another attempt."""
    yield from differs(
        "on_end", {(call["agent"], call["status"]) for call in calls}, {(name, status) for name in agents}
    )
    after_end = dropwhile(lambda event: event.type != "run_ended", events)
    attempts = 1 + sum(event.type == "step_retried" and event.step != "archive" for event in after_end)
    for agent, count in Counter(call["agent"] for call in calls).items():
        if count > attempts:
            yield f"on_end of {agent} was called {count} times in {attempts} attempts"


def deferrals(calls, events):
    """A call has one token, and its function does not begin again once it has deferred."""
    waited = {e.step: e.attempt for e in reversed(events) if e.type == "step_waiting" and e.code == "callback"}
    for name in {call["name"] for call in calls}:
        own = [call for call in calls if call["name"] == name]
        yield from differs(f"tokens of {name}", len({call["token"] for call in own}), 1)
        attempts = [call["attempt"] for call in own]
        if len(set(attempts)) < len(own) or max(attempts) > waited.get(own[0]["step"], max(attempts)):
            yield f"{name} ran again after it had deferred"


def pause(events):
    """What becomes due during a pause does not begin until the resume."""
    types = [event.type for event in events]
    if not {"run_paused", "run_resumed"} <= set(types):
        yield "its pause or its resume is not on record"
        return
    during = types[types.index("run_paused") : types.index("run_resumed")]
    since_due = dropwhile(lambda type: type not in ("edge_taken", "answered"), during)
    if begun := {"model_started", "tool_started"} & set(since_due):
        yield f"{min(begun)} while it was paused"


def steers(sent, kept, requests):
    """Each steer is in the thread once and in order, and reached the model. No request has one twice, or any other."""
    yield from differs("the thread's steers", kept, sent)
    yield from differs("the steers that the model heard", max(requests, key=len, default=[]), sent)
    if odd := [heard for heard in requests if heard != sent[: len(heard)]]:
        yield f"a request had the steers {odd[0]}"


def authors(named, answered):
    """Each reply names a model that gave an answer to its turn."""
    if len(named) != len(answered) or any(name not in models for name, models in zip(named, answered, strict=True)):
        yield f"its replies are by {named}, and the answers came from {answered}"


def archived(rows, status, model_calls):
    """`rows` has a status and a count of model calls for each copy of a run in the archive."""
    return differs("the archive's rows", rows, [(status, model_calls)])
