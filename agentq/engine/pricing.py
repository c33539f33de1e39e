"""Which prices an agent's calls depend on."""

from agentq.graph.blueprint import Blueprint
from agentq.llm import endpoints
from agentq.llm.endpoints import Endpoint
from agentq.llm.prices import FAST, Extra, Need
from agentq.llm.providers import Claude


def of_agent(agent: Blueprint) -> list[Need]:
    return [need for model in endpoints.known(agent.model) for need in of_endpoint(Endpoint(model, model.name))]


def of_endpoint(endpoint: Endpoint) -> list[Need]:
    if not isinstance(endpoint.model, Claude):
        return [Need(model=endpoint.name, seller=seller(endpoint))]
    options = endpoint.model._options
    uses: dict[Extra, bool] = {
        "web_search": any(str(tool["type"]).startswith("web_search") for tool in options.server_tools),
        "cache_write_1h": (options.cache_mark or {}).get("ttl") == "1h",
    }
    own = Need(
        model=endpoint.name + FAST * (options.fields.get("speed") == "fast"),
        seller=seller(endpoint),
        extras=tuple(extra for extra, is_used in uses.items() if is_used),
    )
    return [
        own,
        *(Need(model=str(tool["model"]), seller=own.seller) for tool in options.server_tools if "model" in tool),
    ]


def seller(endpoint: Endpoint) -> str | None:
    named = getattr(endpoint.model, "_seller", None)
    return named if isinstance(named, str) else None
