from workers.app import app


def test_the_app_publishes_every_example_agent_with_a_description(agentq_client):
    published = agentq_client(app).agents()

    assert [agent.name for agent in published] == ["researcher", "support", "trip_planner"]
    assert all(agent.description for agent in published)
