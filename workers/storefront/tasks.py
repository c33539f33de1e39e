"""A task that the project had before it had an agent."""

from celery import shared_task
from django.db.models import F

from workers.storefront.models import Order


@shared_task(acks_late=True)
def send_invoice(number: str) -> str:
    """Sends an order's invoice to its customer. This sample only counts it.

    Args:
        number: The order's number, such as A-1001.
    """
    if not Order.objects.filter(number=number).update(invoices_sent=F("invoices_sent") + 1):
        raise LookupError(f"There is no order {number}.")
    return f"The invoice for {number} is on its way."
