import pytest

from tests.server.agents import ended, pending, problem, submit
from tests.server.serving import messages
from tests.support.waiting import until


@pytest.mark.parametrize(
    ("control", "body", "output"),
    [
        ("approve", {}, "refunded 5"),
        ("approve", {"arguments": {"amount": 3}}, "refunded 3"),
        ("deny", {"reason": "Too much."}, "The call was not run: a person denied it. Too much."),
    ],
)
def test_a_call_is_decided_once_however_often_the_decision_is_sent(http, control, body, output):
    run = submit(http, "clerk")
    item = pending(http, run)
    assert (item["kind"], item["name"], item["arguments"]) == ("approval", "refund", {"amount": 5})
    assert http.get(run).json()["pending"] == [item]

    answers = [http.post(f"{run}/{control}", json={"id": item["id"], **body}) for _ in range(2)]

    assert [(answer.status_code, answer.json()["pending"]) for answer in answers] == [(200, [])] * 2
    assert ended(http, run)["output"] == output
    problem(http.post(f"{run}/deny", json={"id": item["id"], "reason": "Too late."}), 409)
    problem(http.post(f"{run}/approve", json={"id": "never-asked"}), 404)


def test_an_answer_must_fit_its_question(http):
    run = submit(http, "survey", "How many?")
    id = pending(http, run)["id"]

    assert problem(http.post(f"{run}/answer", json={"id": id, "value": "some"}), 422)["field"] == "value"
    problem(http.post(f"{run}/approve", json={"id": id}), 409)
    http.post(f"{run}/answer", json={"id": id, "value": 3})

    assert ended(http, run)["output"] == 3


def test_an_interrupt_is_resumed_with_no_body(http):
    run = submit(http, "careful", "go")
    assert pending(http, run)["kind"] == "interrupt"

    http.post(f"{run}/resume")

    assert ended(http, run)["output"] == "GO!"


def test_a_cancelled_run_cannot_be_retried_and_a_failed_one_can(http):
    cancelled, failed = submit(http, "clerk"), submit(http, "flaky", "bad")
    assert http.post(f"{cancelled}/cancel").json()["status"] == "cancelled"
    assert ended(http, failed)["error"]["code"] == "refused"

    problem(http.post(f"{cancelled}/retry"), 409)
    http.post(f"{failed}/retry")

    assert ended(http, failed)["output"] == "bad"


def test_a_retry_can_raise_the_limit_of_steps(http):
    run = submit(http, "shout", "go", max_steps=1)
    assert ended(http, run)["error"]["code"] == "max_steps"

    http.post(f"{run}/retry", json={"max_steps": 2})

    assert ended(http, run)["output"] == "GO!"


def test_a_run_that_has_spent_its_budget_goes_on_after_a_top_up(http):
    run = submit(http, "clerk", budget={"tokens": 5})
    http.post(f"{run}/approve", json={"id": pending(http, run)["id"]})
    until(lambda: "budget" in str(http.get(run).json()["waiting_for"]))

    assert http.post(f"{run}/top-up", json={"tokens": 1000}).json()["budgets"][0]["tokens"] == 1005
    assert ended(http, run)["output"] == "refunded 5"


def test_a_fork_keeps_its_steps_input_or_takes_another(http):
    run = submit(http, "shout", "go")
    events = [message["data"] for message in messages(http.get(f"{run}/events").iter_lines())]
    step = [event["step"] for event in events if event["type"] == "node_started"][-1]

    def fork(**body):
        return http.post(f"{run}/fork", json={"step": step, **body})

    assert [ended(http, made.headers["Location"])["output"] for made in (fork(), fork(input="no"))] == ["GO!", "no!"]
    assert problem(fork(input=None), 422)["field"] == "input"


def test_a_batch_gives_its_results_and_retries_its_failures(http):
    job, key = {"agent": "flaky", "inputs": {"a/1": "good", "b": "bad"}}, {"Idempotency-Key": "nightly"}
    batch = http.post("/v1/batches", json=job, headers=key).headers["Location"]

    def results():
        *items, end = (message["data"] for message in messages(http.get(f"{batch}/results").iter_lines()))
        return {item["key"]: item["output"] for item in items}, end["counts"]["succeeded"]

    assert results() == ({"a/1": "good", "b": None}, 1)
    assert http.get(f"{batch}/run", params={"key": "a/1"}).json()["output"] == "good"
    assert http.post(f"{batch}/retry").json() == {"count": 1}
    assert results() == ({"a/1": "good", "b": "bad"}, 2)
    assert http.post("/v1/batches", json=job, headers=key).headers["Location"] == batch


def test_a_batch_is_topped_up_and_cancelled_as_one(http):
    job = {"agent": "clerk", "inputs": ["One.", "Two."], "budget": {"tokens": 1000}}
    batch = http.post("/v1/batches", json=job).headers["Location"]

    http.post(f"{batch}/top-up", json={"tokens": 500})

    assert http.get(f"{batch}/run?key=1").json()["budgets"][0]["tokens"] == 1500
    assert http.post(f"{batch}/cancel").json() == {"count": 2}
    assert http.get(batch).json()["counts"]["cancelled"] == 2


def test_one_bad_item_is_named_and_none_of_its_batch_is_submitted(http):
    response = http.post("/v1/batches", json={"agent": "shout", "inputs": ["fine", 7], "tenant": "none"})

    assert problem(response, 422)["field"] == "inputs.1"
    assert http.get("/v1/runs?tenant=none").json()["runs"] == []
