"""An agent that uses Django's connection on every thread that it can, and leaves each as a server would: dropped."""

import asyncio
import os

from asgiref.sync import sync_to_async
from django.conf import settings
from django.db import connection

from agentq import Agent, App, Graph, Hooks
from agentq.testing import ScriptedModel
from tests.support.ledger import ledger

database = {"ENGINE": "django.db.backends.sqlite3", "NAME": f"{os.environ['TEST_LEDGER']}/db", "CONN_MAX_AGE": None}
settings.configure(DATABASES={"default": database})


def query(place):
    with connection.cursor() as cursor:
        cursor.execute("select 1")
    connection.connection.close()
    return ledger.note(place)


query("import")
graph = Graph("queries", input=str, output=str)


@graph.node
def plain(text: str) -> str:
    query("node")
    return text


@graph.node
async def awaited(text: str) -> str:
    await sync_to_async(query)("sync_to_async")
    await asyncio.to_thread(query, "to_thread")
    return text


graph.start.to(plain)
plain.when(lambda text: query("condition")).to(awaited).to(graph.finish)


class Audit(Hooks):
    async def after_run(self, ctx, output):
        await sync_to_async(query)("hook")


app = App(Agent("queries", strategy=graph, model=ScriptedModel(), hooks=Audit()))
