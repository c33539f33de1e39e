"""agentq beside a host's own Celery app, as in a Django project."""

import os

from celery import Celery, current_app, shared_task

host = Celery("host", broker=os.environ["CELERY_BROKER_URL"])


@shared_task
def mail(): ...


from agentq import Agent, App, Context, RunFailed  # noqa: E402
from agentq.testing import ScriptedModel  # noqa: E402


def shout(ctx: Context, text: str) -> str:
    if text == "fail":
        raise RunFailed("Out of stock.", "no_stock")
    ctx.sleep(0.01)
    return ctx.ask("Go on?") if text == "hold" else f"{text.upper()}!"


app = App(Agent("shout", strategy=shout, model=ScriptedModel()))
assert current_app._get_current_object() is host
