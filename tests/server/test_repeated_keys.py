import pytest

from tests.server.agents import pending, problem, submit

JSON = {"Content-Type": "application/json"}
OWN_PAGE = {"Sec-Fetch-Site": "same-origin"}


@pytest.mark.parametrize(
    ("route", "fields", "key"),
    [
        ("batches", '"inputs": {"T-1": {}, "T-1": {"a": 1}, "T-2": {}}', "T-1"),
        ("batches", '"inputs": {"T-1": {}, "T-1": {}}', "T-1"),
        ("batches", '"inputs": {"é": {}, "\\u00e9": {}}', "é"),
        ("batches", '"inputs": [{}], "inputs": [{}]', "inputs"),
        ("batches", '"inputs": {' + "".join(f'"{number}": {{}}, ' for number in range(5000)) + '"7": {}}', "7"),
        ("runs", '"input": {"rows": [{"a": 1, "b": 2, "a": 3}]}', "a"),
        ("runs", '"input": {}, "metadata": {"x at y": "1", "x at y": "2"}', "x at y"),
    ],
    ids=lambda value: value[:30],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_a_body_with_a_repeated_key_is_refused_by_its_name_and_nothing_is_stored(http, route, fields, key, encoding):
    body = f'{{"agent": "mirror", "tenant": "twice", {fields}}}'.encode(encoding)

    refusal = problem(http.post(f"/v1/{route}", content=body, headers=JSON), 422)

    assert f'the key "{key}" twice' in refusal["detail"]
    assert http.get("/v1/runs?tenant=twice").json()["runs"] == []


def test_keys_that_only_look_alike_are_each_an_item(http):
    inputs = {key: {"a": 1} for key in ("1", "01", "a", "A", "a ", "\u00e9", "e\u0301")}

    assert sum(http.post("/v1/batches", json={"agent": "mirror", "inputs": inputs}).json()["counts"].values()) == 7


def test_a_call_is_not_approved_with_one_of_two_values(http):
    run = submit(http, "clerk")
    id, edit = pending(http, run)["id"], f"{run.removeprefix('/v1')}/edit"
    twice, each = '{"amount": 1, "amount": 500}', ['{"amount": 1}', '{"amount": 500}']

    answers = [
        http.post(f"{run}/approve", content=f'{{"id": "{id}", "arguments": {twice}}}', headers=JSON),
        http.post(edit, data={"id": id, "arguments": twice}, headers=OWN_PAGE),
        http.post(edit, data={"id": id, "arguments": each}, headers=OWN_PAGE),
        http.post(edit, data={"id": id, "arguments": each}, files={"multipart": b""}, headers=OWN_PAGE),
    ]

    assert [(answer.status_code, "twice" in answer.text) for answer in answers] == [(422, True)] * 4
    assert pending(http, run)["id"] == id
