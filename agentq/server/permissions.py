"""What each route asks of its caller. A route that has declared nothing is closed to everyone.

```
@router.post("/cancel")
@needs("control")
async def cancel(run: NamedRun) -> Response: ...
```
"""

from collections.abc import Callable, Sequence
from typing import TypeVar

from fastapi.routing import RouteContext
from starlette.routing import Match
from starlette.types import Scope

from agentq.client.callers import Permission

Endpoint = TypeVar("Endpoint", bound=Callable[..., object])
Needs = tuple[Permission, ...]
"""Any one of them will do. With none, the route is open."""

# The framework's own, which cannot be decorated.
_OPEN_PATHS = ("/openapi.json", "/static")
_declared: dict[object, Needs] = {}


def needs(permission: Permission, *alternatives: Permission) -> Callable[[Endpoint], Endpoint]:
    """Goes under the router's decorator. The tenant is not its business: the route's client sees only the caller's."""

    def declare(endpoint: Endpoint) -> Endpoint:
        _declared[endpoint] = (permission, *alternatives)
        return endpoint

    return declare


def needs_no_key(endpoint: Endpoint) -> Endpoint:
    _declared[endpoint] = ()
    return endpoint


def declared(route: RouteContext) -> Needs | None:
    return () if route.path in _OPEN_PATHS else _declared.get(route.endpoint)


def of_request(routes: Sequence[RouteContext], scope: Scope) -> Needs | None:
    """Those of the route that the router will choose. Where it has none, any key may be told so."""
    for route in routes:
        if route.matches(scope)[0] is Match.FULL:
            return declared(route)
    return ("read",)
