import pytest

from tests.engine.test_secrets import agent
from tests.support.runs import failure_of
from tests.support.waiting import PATIENCE


@pytest.fixture
def client(host, monkeypatch):
    client = host(agent())
    monkeypatch.setenv("AGENTQ_SECRETS_KEY", client._core.settings.secrets_key.get_secret_value())
    return client


def test_a_secret_comes_from_a_variable_or_a_file(agentq, client, monkeypatch, tmp_path):
    monkeypatch.setenv("key", "expired-key")
    monkeypatch.setenv("OTHER", "abcdefg")
    (tmp_path / "token.txt").write_bytes("1234567\r\n".encode("utf-8-sig"))

    run = client.get(agentq("submit", "reverse", "go", "--secret", "key").out.strip())
    assert "has expired" in failure_of(run).message
    assert agentq("retry", run.id, "--secret", "key=env:OTHER").code == 0
    assert run.result(PATIENCE) == "gfedcba"
    fork = client.get(agentq("fork", run.id, "1", "--secret", "key=file:token.txt").out.strip())
    assert fork.result(PATIENCE) == "7654321"


@pytest.mark.parametrize(
    ("given", "problem"),
    [("key=open-sesame", "never the value"), ("open-sesame", "not set"), ("key=file:gone", "cannot be read")],
)
def test_a_value_on_the_command_line_is_refused_and_not_repeated(agentq, client, given, problem):
    outcome = agentq("submit", "reverse", "go", "--secret", given)

    assert outcome.code and problem in outcome.err and "open-sesame" not in outcome.err
    assert not client.runs().runs
