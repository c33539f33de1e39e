"""Agents in a project that has a Celery app of its own, on another database of the same Redis."""

import asyncio
import os
import time
from concurrent.futures import ThreadPoolExecutor

from celery import Celery, chain, chord, current_app, group, shared_task, signature

from agentq import Agent, App, Context, Graph
from agentq.testing import ScriptedModel
from tests.support.ledger import ledger

QUEUE = os.environ["TEST_PROJECT_QUEUE"]
project = Celery("project", broker=os.environ["TEST_PROJECT_URL"], backend=os.environ["TEST_PROJECT_URL"])
project.conf.task_routes = {"receipt": {"queue": QUEUE}, "alarm": {"queue": QUEUE}, "by_name": {"queue": QUEUE}}


@shared_task(name="receipt")
def receipt(*words):
    pass


@shared_task(name="alarm")
def alarm(task_id):
    pass


@shared_task(name="decorated", queue=QUEUE)
def decorated(*words):
    pass


def send_in_every_way(place):
    receipt.delay(f"{place} delay")
    current_app.send_task("by_name", (f"{place} by name",))
    signature("by_name", (f"{place} signature",)).delay()
    group(receipt.s(f"{place} group")).delay()
    chain(receipt.s(f"{place} chain"), receipt.s()).delay()
    chord([receipt.s(f"{place} chord")], receipt.s()).delay()


graph = Graph("sender", input=str, output=str)


@graph.node
def plain(text: str) -> str:
    send_in_every_way("plain")
    with ThreadPoolExecutor() as own:
        own.submit(send_in_every_way, "own thread").result()
    return text


@graph.node
async def awaited(text: str) -> str:
    send_in_every_way("async")
    await asyncio.to_thread(send_in_every_way, "to_thread")
    return text


graph.start.to(plain)
plain.when(lambda text: not send_in_every_way("condition")).to(awaited).to(graph.finish)


def job(ctx: Context, what: str) -> str:
    if what == "fail":
        raise ValueError("It broke.")
    if what == "ask":
        return ctx.ask("Go on?")
    if what == "hang":
        ledger.note("hangs")
        ledger.wait_at("never")
    if what == "slow":
        time.sleep(0.3)
    return what.upper()


app = App(Agent("sender", strategy=graph, model=ScriptedModel()), Agent("job", strategy=job, model=ScriptedModel()))
app.conf.beat_schedule = {
    "often": {"task": "agentq.run", "schedule": 0.2, "kwargs": {"agent": "job", "input": "tick", "tenant": "beat"}}
}
