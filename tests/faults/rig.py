import json
from collections import Counter

from agentq import Claude
from tests.faults import traps
from tests.faults.agents import script
from tests.support.fleet import Fleet
from tests.support.waiting import until

LEASE = 2
# With `everysec`, Redis can hold an answered write back while an earlier one is being synced.
NO_LOSS = ["--appendfsync", "always"]


class Rig(Fleet):
    """A fleet that runs `victim.py`."""

    def __init__(self, *args, **settings):
        # With a price, a worker starts without loading the price library.
        prices = {name: {"input": 1, "output": 1} for name in ("scripted", Claude.name)}
        super().__init__(*args, **{"prices": json.dumps(prices)} | settings)

    def worker(self, *options, faults="", **environment):
        (worker,) = self.start("tests.faults.victim", *options, environment={"TEST_FAULTS": faults} | environment)
        return worker

    def submit(self, name, *rounds, agent="parallel", **options):
        return self.client.submit(agent, script(name, *rounds), **options)

    def trap(self, point, action, times=1):
        traps.set_trap(self.folder, point, action, times)

    def reached(self, point, times=1):
        """Waits until a worker has reached the point so often, and gives the ledger's entry."""
        until(lambda: self.ledger.count(point) >= times, f"reaching {point!r} {times} time(s)")
        return self.ledger.entries(point)[times - 1]

    def release(self, point, number=1):
        self.ledger.open(f"{point} {number}")

    def counts(self):
        """How often each tool and each model call ran."""
        names = (entry["name"] for entry in self.ledger.entries())
        return dict(Counter(name for name in names if not name.startswith(_BOOKKEEPING) and " sends " not in name))

    def repeats(self):
        return {name: count for name, count in self.counts().items() if count > 1}


_BOOKKEEPING = ("worker ", "passed ", "doubled", "reply lost")


def logged(worker, text):
    until(lambda: text in worker.log.read_text(), f"{text!r} in the log")


def last_text(run):
    return list(run.text(timeout=60))[-1]


def error_results(run):
    return [result.text for message in run.history() for result in message.tool_results if result.is_error]
