"""What a page costs that is chosen by time or by a wait, and what an API key adds to a request."""

import statistics
from functools import partial

from agentq.client import submission
from agentq.store import api_keys, catalogue, submitting
from tests.bench import rig
from tests.bench.agents import job
from tests.bench.workload import timed
from tests.server.serving import BEARER, TOKEN, serving, settings_of


def _fill(fleet, count):
    """Every run waits for its start time. One tenant has a hundred of them, spread evenly. Gives a time half-way."""
    fleet.workers[0].kill()
    listing, options = catalogue.read(fleet.store, "loop"), partial(submission.Options, start_at=86400)
    for _ in range(100):
        tenants = ["small", *["large"] * (count // 100 - 1)]
        submitting.submit_all(fleet.store, [submission.build(listing, job(), options(tenant=name)) for name in tenants])
    return fleet.client.runs(limit=1, after=str(count // 2)).runs[0].created_at


def _typical(call):
    return statistics.median(timed(call) for _ in range(20))


def finding_runs():
    """Two servers, measured turn about."""
    with rig.fleet(1) as few, rig.fleet(1) as many:
        pages, figures = {}, {}
        for fleet, count in ((few, 1000), (many, 100_000)):
            middle, find = _fill(fleet, count), fleet.client.runs
            waiting = partial(find, waiting_for="start_time")
            fleet.store.command("HDEL", fleet.store.key("clock"), "waits_listed")  # As after an upgrade from 0.1.
            figures[f"first_list_seconds_at_{count}"] = timed(waiting)
            pages[count] = {
                "since": partial(find, since=middle),
                "until": partial(find, until=middle),
                "waiting": waiting,
                "waiting_of_a_small_tenant": partial(waiting, tenant="small"),
                "waiting_with_agent_and_until": partial(waiting, agent="loop", until=middle),
            }
            assert all(len(page().runs) == 50 for page in pages[count].values())
        return figures | {
            f"{name}_100000_to_1000": statistics.median(
                _typical(pages[100_000][name]) / _typical(page) for _ in range(9)
            )
            for name, page in pages[1000].items()
        }


def keyed_request():
    """Reading one run with a tenant's key, to the same with the server's token."""
    with rig.fleet(1) as fleet, serving(settings_of(fleet.client, api_token=TOKEN)) as http:
        run = fleet.client.submit("loop", job(), tenant="acme", start_at=86400)
        key = {"Authorization": f"Bearer {api_keys.create(fleet.store, 'bench', 'viewer', 'acme')}"}
        keyed, plain = (partial(http.get, f"/v1/runs/{run.id}", headers=headers) for headers in (key, BEARER))
        assert keyed().status_code == plain().status_code == 200
        return {"key_to_token": statistics.median(_typical(keyed) / _typical(plain) for _ in range(15))}
