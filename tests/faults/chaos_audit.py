"""Judges a chaos run by what the workers noted and what the runs recorded."""

from collections import defaultdict


def repeats(calls, events):
    """Gives how many calls were made again although they had been recorded, and how many because they had not."""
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
            recorded += len(made_in) - len(unfinished) - 1
    return recorded, unrecorded
