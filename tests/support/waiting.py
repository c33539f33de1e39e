import time

PATIENCE = 90


def until(condition, what="the condition", timeout=PATIENCE):
    """Gives the condition's first true value."""
    give_up, pause = time.monotonic() + timeout, 0.01
    while not (value := condition()):
        assert time.monotonic() < give_up, f"{what} did not hold within {timeout} s"
        time.sleep(pause := min(pause * 1.3, 0.1))
    return value


def events_of(run, *types):
    return [event for event in run.events(follow=False) if event.type in types]


def nodes_of(run):
    """The nodes that finished, in order."""
    return [event.node for event in events_of(run, "node_finished")]
