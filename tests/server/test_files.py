"""Uploads and downloads over HTTP."""

import json
import os

import pytest

from agentq import Agent, Context
from agentq.server import access
from tests.server.serving import BEARER, TOKEN, serving, settings_of
from tests.support.files import stored

JOB = {"job": json.dumps({"agent": "a", "input": "x"})}


def listing(ctx: Context, input: str) -> list[str]:
    return ctx.files.list()


@pytest.fixture
def client(local):
    return local(Agent("a", strategy=listing))


@pytest.fixture
def http(client):
    with serving(settings_of(client)) as http:
        yield http


def test_files_go_in_with_a_form_and_come_out_as_they_were(http):
    given = {"big.bin": os.urandom(3 * 2**20 + 1), "Süd/a b#?%.txt": b"\r\n--x\r\n", "empty": b""}

    run = http.post("/v1/runs?wait=30", data=JOB, files=[("files", item) for item in given.items()]).json()

    assert run["output"] == sorted(given)
    here = f"/v1/runs/{run['id']}/files"
    assert [(file["name"], file["size"]) for file in http.get(here, params={"prefix": "e"}).json()] == [("empty", 0)]
    paths = ["big.bin", "S%C3%BCd/a%20b%23%3F%25.txt", "empty"]
    assert [http.get(f"{here}/{path}").content for path in paths] == list(given.values())
    assert [http.get(f"{here}/{path}").status_code for path in ("none", "%2e%2e/x", "/etc/passwd")] == [404, 422, 422]


def test_a_batch_takes_files_too(http, client):
    job = {"job": json.dumps({"agent": "a", "inputs": ["x", "y"]})}

    batch = http.post("/v1/batches", data=job, files={"files": ("a", b"a")}).json()

    assert [item.output for item in client.batch(batch["id"]).results(30)] == [["a"], ["a"]]


def test_a_download_is_never_a_page_and_needs_the_token(client):
    name = '<b>"é;.html'
    run = client.submit("a", "x", files={name: b"<script>alert(1)</script>"})

    with serving(settings_of(client, api_token=TOKEN)) as http:
        link = f"/runs/{run.id}/files/%3Cb%3E%22%C3%A9%3B.html"
        page = http.get(f"/runs/{run.id}", headers=BEARER).text
        assert (f'href="{link}"' in page, "<b>&" in page, name in page) == (True, False, False)
        for path in (link, f"/v1{link}"):
            assert http.get(path).status_code == 401
            headers = http.get(path, headers=BEARER).headers
            assert (headers["content-type"], headers["x-content-type-options"]) == (
                "application/octet-stream",
                "nosniff",
            )
            assert headers["content-disposition"] == (
                "attachment; filename=\"_b____.html\"; filename*=UTF-8''%3Cb%3E%22%C3%A9%3B.html"
            )


def test_a_form_that_is_wrong_says_why_and_stores_nothing(http, client, monkeypatch):
    monkeypatch.setattr(access, "UPLOAD_BYTES", 10_000)
    one, form = ("files", ("a", b"a")), {"Content-Type": "multipart/form-data; boundary=x"}
    cases = [
        ({"files": [one]}, 422, "has no job"),
        ({"data": JOB, "files": [one, one]}, 422, "Two files are named 'a'"),
        ({"data": JOB, "files": [("file", ("a", b"a"))]}, 422, "neither its one job nor a file"),
        ({"data": JOB, "files": [("files", ("../a", b"a"))]}, 422, "cannot name a file"),
        ({"data": {"job": "{"}, "files": [one]}, 422, "not valid JSON"),
        ({"data": {"job": '{"agent": "b", "input": 1}'}, "files": [one]}, 404, "No agent is named 'b'"),
        ({"data": JOB, "files": [("files", ("a", bytes(10_000)))]}, 413, "limit of 10,000 bytes"),
        ({"content": b"--x\r\nno header\r\n", "headers": form}, 422, "not a valid form"),
        (
            {"content": b'--x\r\nContent-Disposition: form-data; name="job"\r\n\r\n{}', "headers": form},
            422,
            "cut short",
        ),
        ({"json": {"agent": "a", "input": "x", "files": {"a": "/etc/passwd"}}}, 422, "files"),
    ]

    for request, status, words in cases:
        answer = http.post("/v1/runs", **request)
        assert (answer.status_code, words in answer.json()["detail"]) == (status, True), answer.text
    assert (client.runs().runs, stored(client)) == ([], [])


def test_a_server_that_lacks_the_files_says_so(client, tmp_path):
    path = f"/v1/runs/{client.submit('a', 'x', files={'a': b'a'}).id}/files/a"

    with serving(settings_of(client, files_url=None)) as http:
        answers = [http.get(path), http.post("/v1/runs", data=JOB, files={"files": ("a", b"a")})]
        assert [(answer.status_code, "AGENTQ_FILES_URL" in answer.text) for answer in answers] == [(501, True)] * 2
    with serving(settings_of(client, files_url=tmp_path)) as http:
        assert "the same files_url" in http.get(path).json()["detail"]
