import threading
from html import unescape

from agentq import Agent
from tests.server.agents import submit
from tests.support.waiting import PATIENCE, until


def test_the_viewer_says_that_a_run_waits_behind_its_tenants_flood(serve):
    gate = threading.Event()

    def slow(text: str) -> bool:
        return gate.wait(PATIENCE)

    http = serve(Agent("slow", strategy=slow))
    try:
        *_, last = [submit(http, "slow") for _ in range(100)]
        until(lambda: "its tenant's earlier steps go first" in unescape(http.get(last.removeprefix("/v1")).text))
    finally:
        gate.set()
    until(lambda: http.get(last).json()["status"] == "succeeded")
