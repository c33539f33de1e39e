"""The web process needs a client, and none of the agent's code."""

from django.db import transaction
from django.http import HttpRequest, JsonResponse
from django.shortcuts import get_object_or_404
from django.views.decorators.http import require_POST

from agentq import Client
from workers.storefront.models import Ticket

agents = Client()


@require_POST
def open_ticket(request: HttpRequest) -> JsonResponse:
    """A real project would take the customer from `request.user`."""
    customer, text = request.POST.get("customer"), request.POST.get("text")
    if not customer or not text:
        return JsonResponse({"error": "Send the fields customer and text."}, status=400)
    with transaction.atomic():
        run = agents.submit_on_commit("orders", text, tenant=customer)
        ticket = Ticket.objects.create(customer=customer, text=text, run_id=run.id)
    return JsonResponse({"ticket": ticket.pk}, status=202)


def show_ticket(request: HttpRequest, pk: int) -> JsonResponse:
    run = agents.get(get_object_or_404(Ticket, pk=pk).run_id)
    status = run.status()
    return JsonResponse({"status": status, "answer": run.result() if status == "succeeded" else None})
