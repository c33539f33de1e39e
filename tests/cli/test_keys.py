from agentq.store import api_keys
from tests.support.runs import echoing
from tests.support.waiting import until


def test_a_key_is_printed_alone_listed_without_its_secret_and_revoked(agentq, host):
    store = host(echoing())._core.store

    (key,) = agentq("keys", "create", "Änn's app", "--role", "approver", "--tenant", "acme").out.splitlines()
    assert api_keys.find(store, key).role == "approver"

    (listed,) = agentq("keys", "list", "--json").json
    assert listed.pop("created_at") and listed == {"name": "Änn's app", "role": "approver", "tenant": "acme"}
    assert agentq("keys", "list").out.splitlines()[1].split()[:4] == ["Änn's", "app", "approver", "acme"]

    assert agentq("keys", "revoke", "Änn's app").code == 0
    assert api_keys.find(store, key) is None
    assert agentq("keys", "list", "--json").json == []


def test_a_key_has_every_role_that_is_given(agentq, host):
    store = host(echoing())._core.store
    key = agentq("keys", "create", "chat", "--role", "submitter", "--role", "approver", "--role", "submitter").out
    assert api_keys.find(store, key.strip()).role == "approver+submitter"


def test_a_mistake_makes_no_key_and_changes_none(agentq, host):
    store = host(echoing())._core.store
    key = agentq("keys", "create", "ann", "--role", "viewer").out.strip()

    for code, words in [
        (5, ["create", "ann", "--role", "admin"]),
        (2, ["create", "bob"]),
        (2, ["create", "bob", "--role", "owner"]),
        (2, ["create", "bob", "--role", "admin", "--tenant", ""]),
        (2, ["create", "a\x1b[2Jb", "--role", "admin"]),
        (2, ["create", " ", "--role", "admin"]),
        (4, ["revoke", "anne"]),
        (4, ["revoke", key]),
    ]:
        outcome = agentq("keys", *words)
        assert (outcome.code, outcome.out) == (code, ""), words
        assert key not in outcome.err
    assert api_keys.read_all(store) == [api_keys.find(store, key)]


def test_runs_are_listed_by_time_and_by_what_they_wait_for(agentq, host):
    run = host(echoing()).submit("echo", "hold")
    until(run.pending)

    assert run.id in agentq("runs", "--waiting-for", "person", "--since", "10m").out
    assert agentq("runs", "--until", "2020-01-01").out == agentq("runs", "--waiting-for", "held").out == ""
    assert agentq("runs", "--since", "yesterday").code == 2
