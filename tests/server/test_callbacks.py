import socket

import pytest

from agentq.core import limits
from agentq.core.callback_tokens import Token
from agentq.store import api_keys
from tests.server.agents import problem
from tests.server.serving import BEARER, TOKEN, serving, settings_of
from tests.support.farm import Farm
from tests.support.runs import waits_for
from tests.support.waiting import PATIENCE


@pytest.fixture
def waiting(local):
    """A server that has an API token, a run that waits for a callback, and that callback's path."""
    run = (farm := Farm(local)).start()
    waits_for(run, "callback")
    with serving(settings_of(farm.client, api_token=TOKEN)) as http:
        yield http, run, f"/v1/callbacks/{farm.token()}"
    run.cancel()


def test_the_callback_token_alone_completes_the_call_and_a_second_post_changes_nothing(waiting):
    http, run, path = waiting
    long = "x" * 90_000  # More than a stranger may send to any other route.
    answers = [http.post(path, json=body) for body in ({"result": long}, {"result": long}, {"error": "No."})]
    assert [(answer.status_code, answer.json()["accepted"]) for answer in answers] == [(200, True)] * 2 + [(200, False)]
    assert run.result(PATIENCE) == long


def test_an_error_is_posted_in_place_of_a_result(waiting):
    http, run, path = waiting
    http.post(path, json={"error": "It broke."})
    assert run.result(PATIENCE) == "It broke."


@pytest.mark.parametrize(("shown", "by"), [("nothing", None), ("its own", None), ("a key", "farm"), ("token", "ann")])
def test_the_record_names_only_a_caller_that_the_server_knows(waiting, shown, by):
    http, run, path = waiting
    bearers = {"its own": "aq_unknown", "a key": api_keys.create(run._store, "farm", "viewer", None), "token": TOKEN}
    headers = {"Authorization": f"Bearer {bearers[shown]}"} if shown in bearers else {}
    http.post(path, json={"result": "done", "by": "ann"}, headers=headers)
    assert run.result(PATIENCE) == "done"
    assert [step.answered_by for step in run.steps() if step.kind == "tool"] == [by]


def test_it_opens_nothing_else_and_nothing_else_opens_the_call(waiting):
    http, run, path = waiting
    token = Token.parse(path.rpartition("/")[2])
    assert http.get(f"/v1/runs/{run.id}", headers={"Authorization": f"Bearer {token.text}"}).status_code == 401
    assert (http.get(path).status_code, http.post(f"{path}/more", json={}).status_code) == (401, 401)
    for wrong in (Token(token.run, token.step, "0" * 32).text, run.id):
        assert http.post(f"/v1/callbacks/{wrong}", json={"result": 1}, headers=BEARER).status_code == 404
    waits_for(run, "callback")


def test_a_bad_body_is_refused_and_the_call_still_waits(waiting):
    http, run, path = waiting
    bodies = [{"status": "done"}, {"result": 1, "error": "x"}, {"error": 7}, {"result": "x" * limits.INPUT_BYTES}, None]
    assert [http.post(path, json=body).status_code for body in bodies] == [422, 422, 422, 413, 422]
    assert http.post(path, data={"result": "done"}).status_code == 415
    waits_for(run, "callback")


def test_no_body_is_read_from_someone_without_a_token(waiting):
    http, _, _ = waiting
    with socket.create_connection((http.base_url.host, http.base_url.port), PATIENCE) as connection:
        connection.sendall(b"POST /v1/callbacks/guess HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9000000\r\n\r\n")
        assert connection.recv(12) == b"HTTP/1.1 404"


def test_a_cancelled_runs_token_gets_a_conflict(waiting):
    http, run, path = waiting
    run.cancel()
    assert "cancelled" in problem(http.post(path, json={"result": 1}), 409)["detail"]


def test_the_viewer_shows_the_wait_and_nothing_shows_the_token(waiting):
    http, run, path = waiting
    paths = [f"/runs/{run.id}", f"/v1/runs/{run.id}", f"/v1/runs/{run.id}/export"]
    for shown in (http.get(each, headers=BEARER).text for each in paths):
        assert "the callback of the tool render" in shown
        assert Token.parse(path.rpartition("/")[2]).secret not in shown
