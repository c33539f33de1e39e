"""Agents that ask people for things, with scripted models, and a person at a browser."""

import datetime
import threading
import uuid
from dataclasses import dataclass
from decimal import Decimal
from typing import Annotated, Literal

from playwright.sync_api import Page
from pydantic import AfterValidator, BaseModel

from agentq import Agent, Budget, Client, Context, RunFailed, ToolContext, tool
from agentq.store import api_keys
from agentq.testing import ScriptedModel, call
from tests.support.waiting import PATIENCE, until

may_finish = threading.Semaphore(0)


@tool(approval=True)
def refund(amount: int) -> str:
    return f"refunded {amount}"


@tool
def look_up_the_customers_past_order(customer: str) -> str:
    return f"{customer} bought a kettle on 12 March, and it has not arrived."


@tool
def render(ctx: ToolContext) -> str:
    for frame in (1, 2):
        ctx.progress(f"Frame {frame} of 2")
        may_finish.acquire(timeout=PATIENCE)
    return "rendered"


def _weekday(day):
    if day.weekday() > 4:
        raise ValueError("we do not deliver at weekends")
    return day


class Delivery(BaseModel):
    parcels: int
    speed: Literal["slow", "fast"]
    is_insured: bool
    price: Decimal
    remark: str = "none"


ANSWERS = {
    "date": Annotated[datetime.date, AfterValidator(_weekday)],
    "int": int,
    "maybe": str | None,
    "model": Delivery,
}


def survey(ctx: Context, kind: str) -> str:
    return repr(ctx.ask("Tell me.", answer=ANSWERS[kind]))


def broken(ctx: Context, text: str) -> str:
    raise RunFailed("It is out of order.", "out_of_order")


def _calling(calls):
    def reply(request):
        last = request.messages[-1]
        return ", ".join(result.text for result in last.tool_results) or calls(last.text)

    return ScriptedModel(default=reply)


def agents():
    def clerk(name, **options):
        model = _calling(lambda text: [call(refund, amount=int(amount)) for amount in text.split()])
        return Agent(name, tools=[refund], model=model, **options)

    east, west = clerk("east", budget=Budget(tokens=50_000)), clerk("west")
    boss = _calling(lambda text: [call(name, input="5") for name in text.split()])
    finder = look_up_the_customers_past_order
    return [
        clerk("clerk"),
        Agent("boss", tools=[east.as_tool(), west.as_tool()], model=boss),
        Agent("finder", tools=[finder, refund], model=_calling(lambda text: call(finder, customer=text))),
        Agent("studio", tools=[render], model=_calling(lambda text: call(render))),
        Agent("survey", strategy=survey, model=ScriptedModel()),
        Agent("broken", strategy=broken),
    ]


@dataclass
class Office:
    client: Client
    url: str
    page: Page

    def key(self, role, tenant=None):
        return api_keys.create(self.client._core.store, f"{role}-{uuid.uuid4().hex[:6]}", role, tenant)

    def sign_in(self, secret):
        own_page = {"Sec-Fetch-Site": "same-origin"}
        self.page.request.post(f"{self.url}/login", form={"token": secret}, headers=own_page, max_redirects=0)

    def waiting(self, agent, input, items=1, **options):
        run = self.client.submit(agent, input, **options)
        until(lambda: len(run.pending()) == items, "its asking")
        return run

    def open(self, agent, input, items=1, **options):
        """A run that waits for so many items, on its page."""
        run = self.waiting(agent, input, items, **options)
        self.go(f"/runs/{run.id}")
        return run

    def go(self, path):
        self.page.goto(self.url + path)

    def button(self, name):
        return self.page.get_by_role("button", name=name, exact=True)
