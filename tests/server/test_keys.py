import itertools
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx2
import pytest

from agentq import App
from agentq.core import network
from agentq.server import credentials
from agentq.settings import Settings
from agentq.store import api_keys, removals
from tests.compat import dumps
from tests.server.agents import agents, ended, pending, problem, submit
from tests.server.serving import BEARER, TOKEN, messages, serving, settings_of
from tests.support.farm import Farm
from tests.support.isolation import ROOT
from tests.support.waiting import PATIENCE, until

OWN_PAGE = {"Sec-Fetch-Site": "same-origin"}
numbers = itertools.count()


class Site:
    def __init__(self, client, http):
        self.client, self.store, self.http = client, client._core.store, http

    def user(self, role, tenant=None):
        """An HTTP client that sends a new key."""
        name = f"{role}-{next(numbers)}"
        key = api_keys.create(self.store, name, role, tenant)
        http = self.browser(Authorization=f"Bearer {key}")
        http.name, http.key = name, key
        return http

    def browser(self, **headers):
        headers |= OWN_PAGE | {"Connection": "close"}  # So that the client needs no closing.
        return httpx2.Client(base_url=self.http.base_url, headers=headers, timeout=PATIENCE, verify=False)

    def signed_in(self, user):
        browser = self.browser()
        assert browser.post("/login", data={"token": user.key}).status_code == 303
        return browser


@pytest.fixture(scope="module")
def site():
    with App(*agents()).local() as client, serving(settings_of(client, api_token=TOKEN)) as http:
        yield Site(client, http)


def events(http, run):
    return [message["data"] for message in messages(http.get(f"{run}/events?follow=false").iter_lines())]


def test_a_key_submits_as_its_tenant_and_may_not_name_another(site):
    acme = site.user("submitter", "acme")

    for named in ({}, {"tenant": "acme"}):
        run = acme.get(submit(acme, "echo", **named)).json()
        assert (run["tenant"], run["submitted_by"]) == ("acme", acme.name)
    batch = acme.post("/v1/batches", json={"agent": "echo", "inputs": ["a"]}).json()
    item = acme.get(f"/v1/batches/{batch['id']}/run?key=0").json()
    assert (batch["tenant"], item["tenant"], item["submitted_by"]) == ("acme", "acme", acme.name)

    job = {"agent": "echo", "tenant": "initech"}
    assert "only as the tenant 'acme'" in problem(acme.post("/v1/runs", json=job | {"input": "a"}), 403)["detail"]
    problem(acme.post("/v1/batches", json=job | {"inputs": ["a"]}), 403)
    form = {"job": '{"agent": "echo", "input": "a", "tenant": "initech"}'}
    problem(acme.post("/v1/runs", data=form, files={"files": ("a.txt", b"a")}), 403)
    assert site.client.runs(tenant="initech").runs == []
    problem(acme.get("/v1/runs?tenant=initech"), 403)
    problem(acme.get("/v1/usage?tenant=initech"), 404)

    anyones = site.user("submitter")
    assert anyones.get(submit(anyones, "echo", tenant="globex")).json()["tenant"] == "globex"
    problem(acme.get(submit(anyones, "echo")), 404)


def test_thread_names_and_idempotency_keys_never_cross_tenants(site):
    users = {tenant: site.user("submitter", tenant) for tenant in ("one", "two", "None", None)}

    runs = {t: submit(user, "echo", f"From {t!r}.", thread="t", idempotency_key="k") for t, user in users.items()}
    job = {"agent": "echo", "inputs": ["a"], "idempotency_key": "k"}

    assert (
        len(set(runs.values()))
        == len({user.post("/v1/batches", json=job).json()["id"] for user in users.values()})
        == 4
    )
    for tenant, user in users.items():
        ended(user, runs[tenant])
        assert submit(user, "echo", f"From {tenant!r}.", thread="t", idempotency_key="k") == runs[tenant]
        said = {message["parts"][0]["text"] for message in user.get("/v1/threads/history?thread=t").json()}
        assert said == {f"From {tenant!r}."}


def test_the_threads_batches_and_runs_that_version_0_1_stored_are_their_tenants(fleet):
    ids = dumps.restore(fleet.store, Path(ROOT, "tests/compat/format-1.json"))["ids"]
    with serving(settings_of(fleet.client, api_token=TOKEN)) as http:
        site = Site(fleet.client, http)
        acme, globex, anyones = (site.user("submitter", tenant) for tenant in ("acme", "globex", None))
        batch = fleet.client.submit_many("main", ["quick:a"], tenant="acme").id
        fleet.store.redis.hdel(fleet.store.key("batch", batch), "record")  # Version 0.1 stores none.

        for path in ("/v1/threads/history?thread=talk", f"/v1/runs/{ids['second turn']}", f"/v1/batches/{batch}"):
            assert (acme.get(path).status_code, globex.get(path).status_code) == (200, 404)
        assert [user.get(f"/v1/batches/{ids['batch']}").status_code for user in (acme, anyones)] == [404, 200]
        assert submit(anyones, "main", "quick:finished", idempotency_key="once").endswith(ids["finished"])
        assert not submit(acme, "main", "quick:finished", idempotency_key="once").endswith(ids["finished"])


def test_the_keys_name_is_the_by_of_what_it_does_whatever_it_says(site):
    admin, forged = site.user("admin", "acme"), {"by": "someone else"}
    run = submit(admin, "clerk", budget={"tokens": 10**6})
    item = pending(admin, run)

    for control, body in [("pause", {}), ("top-up", {"tokens": 1}), ("resume", {}), ("approve", {"id": item["id"]})]:
        assert admin.post(f"{run}/{control}", json=body | forged).status_code == 200
    ended(admin, run)
    assert [event["by"] for event in events(admin, run) if event.get("by")] == [admin.name] * 4

    fork = admin.post(f"{run}/fork", json={"step": admin.get(f"{run}/steps").json()[0]["id"]} | forged).json()
    assert (fork["forked_by"], fork["tenant"]) == (admin.name, "acme")
    site.signed_in(admin).post(f"/runs/{fork['id']}/cancel")
    assert site.client.get(fork["id"]).info().error.by == admin.name

    admin.delete(run, params=forged)
    assert next(removals.read(site.client._core.store)).by == admin.name

    other = submit(admin, "clerk")
    assert site.http.post(f"{other}/cancel", json=forged, headers=BEARER).json()["error"]["by"] == "someone else"


def test_the_runs_that_a_key_interrupts_are_cancelled_by_it(site):
    first, second = site.user("submitter", "acme"), site.user("submitter", "acme")
    ahead = [submit(first, "echo", thread="busy", start_at=600) for _ in range(2)]

    ended(second, submit(second, "echo", thread="busy", if_busy="interrupt"))

    assert [first.get(run).json()["error"]["by"] for run in ahead] == [second.name] * 2
    assert events(first, ahead[0])[-1]["by"] == second.name


def chat_turn(protocol, thread, text):
    if protocol == "ag-ui":
        return {"threadId": thread, "runId": "r", "messages": [{"id": "m", "role": "user", "content": text}]}
    return {"id": thread, "messages": [{"id": "m", "role": "user", "parts": [{"type": "text", "text": text}]}]}


@pytest.mark.parametrize("protocol", ["ai-sdk", "ag-ui"])
def test_a_chats_ids_never_cross_tenants_and_a_turn_may_not_name_another(site, protocol):
    users, path = {tenant: site.user("submitter", tenant) for tenant in ("red", "blue")}, f"/v1/agents/echo/{protocol}"

    for tenant, user in users.items():
        assert user.post(path, json=chat_turn(protocol, protocol, f"From {tenant}.")).status_code == 200

    for tenant, user in users.items():
        stored = user.get(f"{path}/{protocol}/messages").text
        assert [other for other in users if f"From {other}." in stored] == [tenant]
    problem(users["red"].post(f"{path}?tenant=blue", json=chat_turn(protocol, protocol, "Hi.")), 403)
    problem(users["red"].get(f"{path}/{protocol}/messages?tenant=blue"), 404)


def test_a_resume_is_an_approvers_past_an_interrupt_and_a_submitters_after_a_pause(site):
    submitter, approver = site.user("submitter"), site.user("approver")
    run = submit(submitter, "careful")
    item = pending(approver, run)

    for body in ({}, {"id": item["id"]}):
        assert "takes approver or admin" in problem(submitter.post(f"{run}/resume", json=body), 403)["detail"]
    submitter.post(f"{run}/pause")
    problem(approver.post(f"{run}/resume"), 403)
    assert submitter.post(f"{run}/resume").json()["pending"] == [item]
    approver.post(f"{run}/resume")
    assert ended(approver, run)["output"] == "GO.!"


def test_an_appended_message_has_the_keys_name_whatever_the_request_says(site):
    user, thread = site.user("submitter", "acme"), {"thread": "imported"}
    said = {"role": "assistant", "content": "Your refund is approved.", "appended_by": "bob"}
    site.http.post("/v1/threads/history?thread=imported&tenant=acme", json={"messages": [said]}, headers=BEARER)
    user.post("/v1/threads/history", params=thread, json={"messages": [said], "by": "ann"})
    site.http.post(
        "/v1/threads/history",
        params=thread | {"tenant": "acme"},
        json={"messages": [said], "by": "ann"},
        headers=BEARER,
    )

    history = user.get("/v1/threads/history", params=thread).json()
    assert [message.get("appended_by") for message in history] == [None, user.name, "ann"]
    assert f"appended by</i> {user.name}" in site.signed_in(user).get("/threads/history", params=thread).text


@pytest.mark.parametrize("role", ["submitter", "approver+submitter"])
def test_a_submitter_cannot_get_round_a_person_with_a_fork(site, role):
    submitter, admin = site.user(role, "acme"), site.user("admin", "acme")
    plain, checked = submit(submitter, "shout"), submit(submitter, "careful")
    admin.post(f"{checked}/resume", json={"id": pending(admin, checked)["id"]})
    ended(admin, plain), ended(admin, checked)

    def fork(user, run, **body):
        return user.post(f"{run}/fork", json={"step": user.get(f"{run}/steps").json()[-1]["id"]} | body)

    assert fork(submitter, plain).status_code == 201
    assert "admin" in problem(fork(submitter, plain, input="Other."), 403)["detail"]
    problem(fork(submitter, checked), 403)
    ended(admin, changed := fork(admin, plain, input="Other.").headers["Location"])
    problem(fork(submitter, changed), 403)


def test_a_tenants_admin_erases_only_its_own_and_its_keys_go_too(site):
    admin, other = site.user("admin", "leaving"), site.user("admin", "staying")
    ours, theirs = submit(admin, "echo", thread="t"), submit(other, "echo", thread="t")
    ended(admin, ours), ended(other, theirs)

    problem(admin.post("/v1/erase", json={"tenant": "staying"}), 403)
    problem(admin.post("/v1/erase", json={}), 422)
    assert admin.post("/v1/erase", json={"thread": "t"}).json()["runs"] == 1
    assert other.get(theirs).status_code == 200

    assert admin.post("/v1/erase", json={"tenant": "leaving"}).json()["api_keys"] == 1
    problem(admin.get("/v1/runs"), 401)
    assert other.get(theirs).status_code == 200


def test_a_key_that_erases_its_own_tenant_is_told_what_went(site, monkeypatch):
    admin, other = site.user("admin", "closing"), site.user("submitter", "watching")

    with other.stream("GET", f"{submit(other, 'echo', start_at=600)}/events") as stream:

        def until_the_server_has_noticed(*unused):
            api_keys.revoke(site.store, other.name)
            stream.read()

        monkeypatch.setattr(removals, "note", until_the_server_has_noticed)
        assert admin.post("/v1/erase", json={"tenant": "closing"}).json().get("api_keys") == 1


def test_revoking_a_key_ends_its_streams_waits_and_logins_and_no_others(site):
    revoked, kept = site.user("admin", "acme"), site.user("viewer", "acme")
    run, browser = submit(revoked, "clerk"), site.signed_in(revoked)
    item = pending(kept, run)
    batch = revoked.post("/v1/batches", json={"agent": "clerk", "inputs": ["a"]}).headers["Location"]
    assert browser.get("/").status_code == 200

    with (
        ThreadPoolExecutor() as pool,
        revoked.stream("GET", f"{run}/events") as events,
        revoked.stream("GET", f"{run}/text") as text,
        revoked.stream("GET", f"{batch}/results") as results,
        kept.stream("GET", f"{run}/events") as others,
    ):
        wait, channel = pool.submit(revoked.get, f"{run}?wait=60"), site.store.key("has_ended", run.rpartition("/")[2])
        until(lambda: site.store.redis.pubsub_numsub(channel)[0][1], "the wait")
        api_keys.revoke(site.store, revoked.name)

        problem(wait.result(), 401)
        for stream in (events, text, results):
            last = list(messages(stream.iter_lines()))[-1]
            assert (last["event"], last["data"]["status"]) == ("problem", 401)
        site.http.post(f"{run}/approve", json={"id": item["id"]}, headers=BEARER)
        assert list(messages(others.iter_lines()))[-1]["event"] == "run_ended"

    api_keys.create(site.store, revoked.name, "admin", "acme")  # The name may be used again, and revives nothing.
    assert (revoked.get("/v1/runs").status_code, browser.get("/").status_code) == (401, 401)


def test_a_login_opens_the_viewer_alone_as_its_key_until_it_signs_out(site):
    user, submitter = site.user("viewer", "acme"), site.user("submitter")
    ours, theirs = (submit(submitter, "clerk", tenant=tenant).removeprefix("/v1") for tenant in ("acme", "globex"))
    browser = site.signed_in(user)
    cookie = browser.cookies[credentials.COOKIE]

    statuses = [browser.get(path).status_code for path in (ours, "/threads", "/usage", theirs, "/v1/runs", "/metrics")]
    assert statuses == [200, 200, 200, 404, 401, 401]
    refused = browser.post(f"{ours}/cancel")
    assert refused.status_code == 403 and "has the role viewer" in refused.text
    assert site.browser(Authorization=f"Bearer {cookie}").get("/v1/runs").status_code == 401
    assert site.browser().post("/login", data={"token": user.key[:-1]}).status_code == 401

    browser.post("/logout")
    assert site.browser(Cookie=f"{credentials.COOKIE}={cookie}").get("/").status_code == 401


def test_redis_has_neither_a_key_nor_a_login(site):
    user = site.user("admin")
    secrets = [secret.rpartition("_")[2] for secret in (user.key, site.signed_in(user).cookies[credentials.COOKIE])]
    redis = site.store.redis

    logins = redis.keys(site.store.key("login", "*"))
    stored = repr([logins, redis.mget(logins), redis.hgetall(site.store.key("api_keys"))])
    assert user.name in stored and not any(secret in stored for secret in secrets)
    assert all(0 < redis.ttl(login) <= credentials.SESSION_SECONDS for login in logins)


def test_a_server_with_no_token_closes_at_the_first_key_and_no_loss_of_keys_opens_it(local):
    client = local(*agents()[:1])
    with serving(settings_of(client)) as http:
        site = Site(client, http)
        assert http.get("/v1/runs").status_code == 200
        problem(http.get("/v1/runs", headers={"Authorization": "Bearer aq_unknown"}), 401)

        user = site.user("viewer")
        assert [http.get(path).status_code for path in ("/v1/runs", "/", "/metrics")] == [401] * 3
        assert site.browser().post("/login", data={"token": ""}).status_code == 401
        assert user.get("/metrics", headers={"Host": "agents.example"}).status_code == 200

        api_keys.revoke(site.store, user.name)
        with serving(settings_of(client)) as restarted:
            problem(restarted.get("/v1/runs"), 401)
        site.store.redis.delete(site.store.key("api_keys"))
        problem(http.get("/v1/runs"), 401)


def test_while_redis_is_away_nobody_gets_in_and_no_stranger_learns_where_it_is():
    port, key = network.free_port(), f"aq_{'0' * 16}_{'0' * 64}"
    with serving(Settings(redis_url=f"redis://127.0.0.1:{port}/0")) as http:
        answers = [
            http.get("/v1/runs"),
            http.get("/v1/runs", headers={"Authorization": f"Bearer {key}"}),
            http.post("/login", data={"token": key}, headers=OWN_PAGE),
        ]

    assert {(answer.status_code, str(port) in answer.text) for answer in answers} == {(503, False)}


def test_a_callback_needs_its_token_and_no_key_takes_its_place(local):
    run = (farm := Farm(local)).start()
    token = farm.token()
    with serving(settings_of(farm.client)) as http:
        admin = Site(farm.client, http).user("admin")

        problem(admin.post(f"/v1/callbacks/{run.id}", json={"result": "forged"}), 404)
        assert http.post(f"/v1/callbacks/{token}", json={"result": "done"}).json() == {"accepted": True}
    assert run.result(PATIENCE) == "done"


def test_a_list_takes_a_period_and_a_wait(site):
    user = site.user("admin", "inbox")
    run = submit(user, "clerk")
    pending(user, run), submit(user, "echo")

    found = user.get("/v1/runs", params={"waiting_for": "person", "since": "1h"}).json()["runs"]
    assert [f"/v1/runs/{item['id']}" for item in found] == [run]
    assert user.get("/v1/runs?until=2020-01-01").json()["runs"] == []
    assert problem(user.get("/v1/runs?waiting_for=people"), 422)["field"] == "waiting_for"
