"""What supervisors and Prometheus ask."""

from fastapi import APIRouter, Response
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4

from agentq.errors import Unavailable
from agentq.operations import metrics
from agentq.server import problems
from agentq.server.permissions import needs, needs_no_key
from agentq.server.services import Given

router = APIRouter(tags=["probes"])


@router.head("/healthz", include_in_schema=False)
@router.get("/healthz")
@needs_no_key
async def health() -> dict[str, str]:
    """The process is alive. It does not ask Redis, since a restart would not bring that back."""
    return {"status": "ok"}


@router.head("/readyz", include_in_schema=False)
@router.get("/readyz", responses={503: problems.RESPONSES[503]})
@needs_no_key
def readiness(given: Given) -> dict[str, str]:
    """Redis answers."""
    try:
        given.store.command("PING")
    except Unavailable:
        # Anyone may ask this route, so it does not say where Redis is.
        raise Unavailable("Redis is not available. Run `agentq doctor` to see why.") from None
    return {"status": "ok"}


@router.get("/metrics", include_in_schema=False)
@needs("monitor")
def prometheus(given: Given) -> Response:
    return Response(metrics.render(given.store), media_type=CONTENT_TYPE_PLAIN_0_0_4)
