"""Walks the application's own routes, so a new one is tested from the day that it is added."""

import re
from types import SimpleNamespace

import pytest
from fastapi.routing import iter_route_contexts

from agentq import App
from agentq.server import main, permissions
from agentq.server.application import create_app
from agentq.settings import Settings
from agentq.store import api_keys
from tests.archive import kit
from tests.server.agents import agents, problem
from tests.server.serving import BEARER, TOKEN, serving, settings_of
from tests.support.waiting import PATIENCE, until

SECRET = "the-secret-of-acme"
OPEN = {"/healthz", "/readyz", "/openapi.json", "/static", "/login", "/logout", "/v1/callbacks/{token}"}
EVERYONE = {"viewer", "approver", "submitter", "admin"}
ROLES = [*sorted(EVERYONE), "approver+submitter"]
# Who may use a route that changes something, by the end of its path. A DELETE is an admin's.
WRITERS = {
    "approve deny answer edit": {"approver", "admin"},
    "runs batches history fork cancel retry pause unpause stop": {"submitter", "admin"},
    "top-up restart erase": {"admin"},
    "v1/runs/{run_id}/resume ag-ui ai-sdk": {"approver", "submitter", "admin"},
    "resume": {"approver", "admin"},
}
ROUTES = [
    (method, route)
    for route in iter_route_contexts(create_app(Settings()).routes)
    for method in sorted(route.methods or ["GET"])
]
CLOSED = [(method, route.path) for method, route in ROUTES if route.path not in OPEN]


def allowed(method, path):
    if method in ("GET", "DELETE"):
        return EVERYONE if method == "GET" else {"admin"}
    for endings, roles in WRITERS.items():
        if path.endswith(tuple(f"/{ending}" for ending in endings.split())):
            return roles
    pytest.fail(f"Say in WRITERS who may {method} {path}.")


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """Acme has one of everything. Globex has a run, and a thread of the same name."""
    archive = f"sqlite:///{tmp_path_factory.mktemp('archive')}/archive.sqlite"
    clerk = next(agent for agent in agents() if agent.name == "clerk")
    with App(clerk, kit.boss(), archive_url=archive).local() as client:
        ended = client.submit("boss", SECRET, tenant="acme", thread="talk")
        waiting = client.submit("clerk", SECRET, tenant="acme")
        batch = client.submit_many("echo", [SECRET], tenant="acme")
        client.submit("echo", "Ours.", tenant="globex", thread="talk").result(PATIENCE)
        ended.result(PATIENCE), until(waiting.pending), list(batch.results(PATIENCE))
        child = client.runs(parent=ended.id).runs[0]
        fork = ended.fork(ended.steps()[0].id)
        fork.result(PATIENCE)

        def key(role, tenant):
            return {"Authorization": f"Bearer {api_keys.create(client._core.store, f'{role}-{tenant}', role, tenant)}"}

        keys = {(role, tenant): key(role, tenant) for role in ROLES for tenant in (None, "acme", "globex")}
        with serving(settings_of(client, api_token=TOKEN)) as http:
            runs = [ended.id, waiting.id, child.id, fork.id, batch.run("0").id]
            yield SimpleNamespace(client=client, http=http, keys=keys, runs=runs, batch=batch.id, waiting=waiting)
        waiting.cancel()
        kit.settle(client)


def ask(site, headers, method, path, run="none", batch="none", **query):
    """No body is sent, so nothing is submitted or erased."""
    name = "echo" if "/agents/" in path else "note.txt"
    values = {"run_id": run, "batch_id": batch, "name": name, "number": "1", "protocol": "ai-sdk", "thread": "talk"}
    url = re.sub(r"\{(\w+)(:\w+)?\}", lambda found: values.get(found[1], "none"), path)
    query = {"thread": "none", "key": "0", "follow": "false"} | query
    if "/threads" not in path:
        del query["thread"]
    return site.http.request(method, url, params=query, headers=headers | {"Sec-Fetch-Site": "same-origin"})


def test_every_route_has_declared_what_it_needs_and_only_the_known_ones_need_nothing():
    assert len(CLOSED) > 65
    assert [route.path for _, route in ROUTES if permissions.declared(route) is None] == []
    assert {route.path for _, route in ROUTES if permissions.declared(route) == ()} == OPEN


def test_a_route_that_has_declared_nothing_is_closed_even_to_the_token(site, monkeypatch):
    def with_a_new_route(settings):
        app = create_app(settings)
        app.get("/v1/forgotten")(lambda: SECRET)
        return app

    monkeypatch.setattr(main, "create_app", with_a_new_route)
    with serving(settings_of(site.client, api_token=TOKEN)) as http:
        assert "has not declared" in problem(http.get("/v1/forgotten", headers=BEARER), 403)["detail"]
        problem(http.get("/v1/forgotten"), 401)


def test_no_closed_route_opens_without_a_key_or_to_a_revoked_one(site):
    store = site.client._core.store
    revoked = {"Authorization": f"Bearer {api_keys.create(store, 'gone', 'admin', None)}"}
    api_keys.revoke(store, "gone")

    for headers in ({}, revoked):
        assert [route for route in CLOSED if ask(site, headers, *route).status_code != 401] == []
    for path in ("/healthz", "/readyz", "/openapi.json", "/login", "/static/icon.svg"):
        assert site.http.get(path).status_code == 200


@pytest.mark.parametrize("tenant", [None, "acme"])
@pytest.mark.parametrize("role", ROLES)
def test_a_role_is_refused_exactly_the_routes_that_are_not_its_own(site, role, tenant):
    statuses = {route: ask(site, site.keys[role, tenant], *route).status_code for route in CLOSED}

    held = set(role.split("+"))
    refused = {route for route in CLOSED if not held & allowed(*route) or (tenant and route[1] == "/metrics")}
    assert {route for route, status in statuses.items() if status == 403} == refused
    assert {route: status for route, status in statuses.items() if status == 401 or status >= 500} == {}


@pytest.mark.parametrize("where", ["Redis", "the archive"])
def test_no_route_shows_or_changes_what_is_another_tenants(site, where):
    owner, stranger = site.keys["viewer", "acme"], site.keys["admin", "globex"]
    if where == "the archive":
        kit.leave_redis(site.client)

    for method, path in CLOSED:
        if "{run_id}" in path or "{batch_id}" in path:
            unknown = ask(site, stranger, method, path, "0" * 32, "0" * 32)
            runs = site.runs if path.endswith("{run_id}") else [site.runs[0 if method == "GET" else 1]]
            for run in runs if "{run_id}" in path else [site.batch]:
                answer = ask(site, stranger, method, path, run, run)
                assert answer.status_code == 404, (method, path)
                assert answer.text.replace(run, "0" * 32) == unknown.text, (method, path)
        elif method == "GET":
            text = ask(site, stranger, method, path, thread="talk").text
            assert [mark for mark in (SECRET, "acme", site.batch, *site.runs) if mark in text] == [], path
            for query in ({"tenant": "acme"}, {"parent": site.runs[0]}, {"batch": site.batch}, {"id": site.runs[0]}):
                text = ask(site, stranger, method, path, thread="talk", **query).text
                assert [mark for mark in (SECRET, *site.runs[1:]) if mark in text] == [], (path, query)
        elif "/threads" in path:
            assert ask(site, stranger, method, path, thread="talk", tenant="acme").status_code == 404

    # The same requests do find it all for its owner.
    assert len(site.waiting.pending()) == 1 and not site.waiting.info().paused
    for method, path in CLOSED:
        if method == "GET" and ("{run_id}" in path or "{batch_id}" in path):
            assert ask(site, owner, method, path, site.runs[0], site.batch).status_code in (200, 204), path
    for path in ("/v1/threads/history", "/v1/threads/export", "/threads/history"):
        assert SECRET in ask(site, owner, "GET", path, thread="talk").text
    for path in ("/v1/runs", "/v1/batches", "/v1/threads", "/v1/usage"):
        assert "acme" in ask(site, owner, "GET", path).text
