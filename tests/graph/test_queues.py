from tests.support.waiting import events_of

APP = "tests.apps.queues"


def test_a_node_and_a_tool_run_on_the_workers_of_the_queues_that_they_name(fleet):
    special = fleet.launch(APP, "-Q", f"{fleet.namespace}.big,{fleet.namespace}.gpu")
    (plain,) = fleet.start(APP, "-Q", f"{fleet.namespace}.studio")
    run = fleet.client.submit("studio", "x")

    assert run.result(90) == "rendered"
    assert [(event.node, event.worker) for event in events_of(run, "node_started", "tool_started")] == [
        ("prepare", plain.name),
        ("heavy", special.name),
        ("heavy", special.name),
    ]
