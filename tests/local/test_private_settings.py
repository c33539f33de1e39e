from agentq import Agent
from agentq.testing import ScriptedModel


def test_a_local_run_waits_for_no_replica_although_the_fleets_settings_do(local):
    client = local(Agent("chat", model=ScriptedModel("Hello.")), redis_replicas=1)

    assert client.submit("chat", "Hi.").result(60) == "Hello."
