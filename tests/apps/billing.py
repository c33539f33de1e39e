"""A project's own Celery app, which knows nothing of agentq."""

import datetime
import os

from celery import Celery, shared_task
from pydantic import BaseModel

from tests.support.ledger import ledger

app = Celery("billing", broker=os.environ["TEST_BILLING_BROKER"], backend=os.environ.get("TEST_BILLING_BACKEND"))
app.conf.update(
    task_routes={"tests.apps.billing.*": {"queue": os.environ["TEST_BILLING_QUEUE"]}},
    broker_transport_options={"visibility_timeout": float(os.environ.get("TEST_REDELIVERY", 3600))},
    worker_enable_remote_control=False,
)


class Line(BaseModel):
    sku: str
    count: int


@app.task(acks_late=True, reject_on_worker_lost=True)
def send_invoice(customer: str, due: datetime.date, gate: str | None = None) -> dict:
    """Sends an invoice."""
    ledger.note("send_invoice")
    if gate:
        ledger.wait_at(gate)
    return {"to": customer, "weekday": due.strftime("%A"), "due": due}


@shared_task(bind=True, max_retries=2, default_retry_delay=0)
def flaky(self, failures):
    if self.request.retries < failures:
        raise self.retry(exc=ConnectionError("The bank is away."))
    return f"after {self.request.retries} retries"


@app.task(pydantic=True)
def double(line: Line) -> Line:
    return Line(sku=line.sku, count=2 * line.count)


@app.task(bind=True)
def hand_over(self, failures: int):
    return self.replace(flaky.s(failures))


@app.task(time_limit=1)
def hang():
    ledger.wait_at("never")


@app.task
def crash():
    os._exit(1)


@app.task
def odd():
    return object()


@app.task(expires=-1)
def stale(): ...


@app.task
def vanish():
    ledger.note("vanish")
    ledger.wait_at("never")
