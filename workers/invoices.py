"""A nightly pipeline over an inbox of invoices: `celery -A workers.invoices worker -B`, with `files_url` set."""

import os
from decimal import Decimal

import fsspec
from celery.schedules import crontab
from pydantic import BaseModel

from agentq import Agent, App, Context, Graph, RunFailed

store, inbox = fsspec.url_to_fs(os.environ.get("INVOICE_INBOX", "inbox"))  # A folder, or a URL such as s3://inbox.
graph = Graph("invoices", input=None, output=str)


class Invoice(BaseModel):
    vendor: str
    amounts: list[Decimal]
    total: Decimal


class Report(BaseModel):
    invoices: dict[str, Invoice]
    problems: dict[str, str]


def read(ctx: Context, name: str) -> Invoice:
    invoice = ctx.llm.call(["Copy out this invoice's amounts, tax included.", ctx.files.attach(name)], output=Invoice)
    if sum(invoice.amounts) != invoice.total:
        raise RunFailed(f"Its amounts do not add up to {invoice.total}.", "wrong_total")
    return invoice


@graph.node(retries=3)
def collect(ctx: Context, _: None) -> list[str]:
    for path in ctx.once("list", lambda: store.find(inbox), output=list[str]):
        ctx.files.write("inbox" + path.removeprefix(inbox), store.cat_file(path))
    return ctx.files.list("inbox/")


@graph.node
def read_all(ctx: Context, names: list[str]) -> str:
    items = ctx.map(reader, {name: name for name in names}, concurrency=20)
    report = Report(
        invoices={item.key: item.output for item in items if item.output},
        problems={item.key: item.error.message for item in items if item.error},
    )
    ctx.files.write("report.json", report.model_dump_json(indent=2))
    return f"{len(report.invoices)} read, and {len(report.problems)} to look at in report.json."


graph.start.to(collect).to(read_all).to(graph.finish)
reader = Agent("invoice_reader", description="Reads one invoice from its run's files.", strategy=read)
invoices = Agent("invoices", description="Reads the inbox, and writes report.json.", strategy=graph)
app = App(invoices, reader)
job = {"agent": "invoices", "input": None, "deadline": 23 * 3600}  # So no night runs into the next.
app.conf.beat_schedule = {"nightly": {"task": "agentq.run", "schedule": crontab(hour=2, minute=0), "kwargs": job}}
