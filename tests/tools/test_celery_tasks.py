"""A Celery task as a tool: what the model is told, and what is sent. tests/faults has real workers."""

import datetime
import enum
import subprocess
import sys
import uuid
from functools import partial

import pytest
from celery import Celery, Task

from agentq import Agent, ConfigError, ToolContext, tool
from agentq.testing import ScriptedModel, call, mock_tool
from tests.support.runs import has_results, last_results, waits_for
from tests.support.waiting import PATIENCE, until


class Size(enum.Enum):
    SMALL = 1


@pytest.fixture
def project():
    with Celery("project", broker="memory://", set_as_current=False) as app:
        app.conf.task_default_queue = f"project-{uuid.uuid4().hex}"
        yield app


@pytest.fixture
def ship(project):
    @project.task(bind=True, autoretry_for=(OSError,), shared=False)
    def ship(self, order, day: datetime.date, size: Size = Size.SMALL, *more, **options):
        """Ships an order.

        Args:
            order: Its number.
        """
        return f"{order} on a {day:%A}"

    return ship


@pytest.fixture
def ask(local):
    def submit(offered, **arguments):
        model = ScriptedModel(call(offered, order=7, day="2030-01-04", **arguments)).when(has_results, last_results)
        return local(Agent("a", tools=[offered], model=model)).submit("a", "go")

    return submit


def sent(project, queue=None):
    with project.connection_for_read() as connection:
        return connection.default_channel.basic_get(queue or project.conf.task_default_queue, no_ack=True)


def test_a_tasks_schema_comes_from_its_signature_and_docstring_as_they_stand(ship):
    made = tool(ship)
    assert (made.name, made.description, made.schema["required"]) == ("ship", "Ships an order.", ["order", "day"])
    assert list(made.schema["properties"]) == ["order", "day", "size"]
    assert made.schema["properties"]["order"] == {"description": "Its number.", "title": "Order"}


def test_a_task_class_is_described_by_its_own_words_and_never_by_celerys(project):
    class Bare(Task):
        def run(self, order: int): ...

    class Described(Bare):
        """Looks an order up."""

    made = [tool(project.register_task(kind())) for kind in (Bare, Described)]
    assert [(each.name, each.description, each.schema["required"]) for each in made] == [
        ("Bare", "", ["order"]),
        ("Described", "Looks an order up.", ["order"]),
    ]


def test_it_is_sent_by_its_apps_routes_with_values_that_its_serializer_takes(project, ship, ask):
    project.conf.task_routes = {ship.name: {"queue": (queue := f"freight-{uuid.uuid4().hex}")}}
    run = ask(ship, size=1)
    reason = waits_for(run, "Celery")
    message = sent(project, queue)
    args, kwargs, embedded = message.decode()
    assert (args, kwargs) == ([], {"order": 7, "day": datetime.date(2030, 1, 4), "size": 1})
    assert reason == f"the Celery task {ship.name}[{message.headers['id']}]"
    assert [link["options"]["queue"] for link in embedded["callbacks"] + embedded["errbacks"]] == [queue, queue]
    assert "aqcb_" not in str(message.headers)  # Flower and the worker's log show these.
    run.cancel()


def test_nothing_is_sent_before_it_is_approved(project, ship, ask):
    run = ask(tool(ship, approval=True))
    asked = until(run.pending)[0]
    assert sent(project) is None
    run.approve(asked.id, {"order": 8, "day": "2030-01-04"})
    waits_for(run, "Celery")
    assert sent(project).decode()[1]["order"] == 8
    run.cancel()


def test_an_eager_app_runs_it_in_place(project, ship, ask):
    project.conf.task_always_eager = True
    assert ask(ship).result(PATIENCE) == "7 on a Friday"


def test_a_mock_stands_in_for_it(project, ship, ask):
    with mock_tool(made := tool(ship), "mocked"):
        assert (ask(made).result(PATIENCE), sent(project)) == ("mocked", None)


@pytest.mark.parametrize("option", [{"retries": 2}, {"queue": "gpu"}, {"concurrency": 1}])
def test_an_option_that_is_the_tasks_own_business_is_refused(ship, option):
    for given in (ship, tool(ship)):
        with pytest.raises(ConfigError, match="is a Celery task, so it takes no"):
            tool(given, **option)


def test_what_could_not_run_on_the_tasks_workers_is_refused(project, ship):
    @project.task(shared=False)
    def needy(ctx: ToolContext): ...

    for given, said in [(ship.s(7), "is a signature"), (partial(ship, 7), "wraps a Celery task"), (needy, "no 'ctx'")]:
        with pytest.raises(ConfigError, match=said):
            Agent("a", tools=[given])


def test_a_worker_that_loads_the_agents_app_can_reply_without_another_import():
    program = """
import agentq, celery
app = celery.Celery("project", broker="memory://")
@app.task
def ship(order: int): ...
assert "agentq.reply" not in app.tasks
agentq.App(agentq.Agent("a", tools=[ship]))
assert {"agentq.reply", "agentq.reply_error"} <= app.tasks.keys()
"""
    subprocess.run([sys.executable, "-c", program], check=True)


def test_a_shared_task_needs_an_app_but_only_once_it_is_called():
    program = """
import agentq, celery
from agentq.testing import ScriptedModel, call
@celery.shared_task
def ship(): return "shipped"
model = ScriptedModel(default=lambda request: request.messages[-1].tool_results[0].text).on("go", call(ship))
agent = agentq.Agent("a", tools=[ship], model=model)
assert "has no Celery app" in agent.invoke("go")
app = celery.Celery("project", broker="memory://", task_always_eager=True)
app.set_default()
assert agent.invoke("go") == "shipped"
"""
    subprocess.run([sys.executable, "-c", program], check=True)


def test_an_agent_with_other_tools_imports_no_celery():
    program = """
import sys, agentq
def stock(sku: str) -> int: ...
agentq.Agent("a", tools=[stock])
assert not {"celery", "kombu"} & sys.modules.keys()
"""
    subprocess.run([sys.executable, "-c", program], check=True)
