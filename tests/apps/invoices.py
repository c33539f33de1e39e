"""The invoice pipeline with a scripted model, a hook, and a night that comes five times a second."""

import base64
import re

from agentq import App, Hooks
from agentq.testing import ScriptedModel
from tests.support.ledger import ledger
from workers import invoices


def copy_out(request):
    (document,) = (part for part in request.messages[-1].parts if hasattr(part, "media_type"))
    vendor, *amounts, total = re.split(r"[ +=]", base64.b64decode(document.data).decode())
    if ledger.note(vendor) == 1 and vendor == "vendor-7":
        ledger.wait_at("never")
    return invoices.Invoice(vendor=vendor, amounts=amounts, total=total)


class First(Hooks):
    def on_end(self, ctx, status):
        ledger.note("first hook", run=ctx.run_id)


class Second(Hooks):
    def on_end(self, ctx, status):
        if ledger.note("second hook", run=ctx.run_id, status=status) == 1:
            ledger.wait_at("never")


app = App(
    invoices.invoices.replace(hooks=[First(), Second()]),
    invoices.reader.replace(model=ScriptedModel(default=copy_out)),
)
job = invoices.job | {"thread": "nightly", "if_busy": "reject"}
app.conf.beat_schedule = {"nightly": invoices.app.conf.beat_schedule["nightly"] | {"schedule": 0.2, "kwargs": job}}
