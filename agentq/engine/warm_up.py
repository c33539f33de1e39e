"""Does before a worker takes work what its first runs would otherwise wait for."""

from pydantic import BaseModel

from agentq.engine.runtime import Runtime
from agentq.llm import chat_model, endpoints, messages, providers
from agentq.store import calling, schema


def warm_up(runtime: Runtime) -> None:
    """It connects to nothing, and starts no thread, so a pool may fork after it."""
    build_scripts_and_validators()
    # A listing has the agent's schemas, and says whether its model has a price, for which it loads the prices.
    _ = runtime.versions, runtime.listings
    for agent in runtime.agents.values():
        for model in endpoints.known(agent.model):
            if isinstance(model, providers.Claude):
                providers.warm_up(model)
            elif isinstance(model, chat_model.ChatModel):
                chat_model.warm_up(model)


def build_scripts_and_validators() -> None:
    """They are the same for every app. Clients need few of them, so each is otherwise built at its first use."""
    calling.prepare_all()
    for module in (messages, schema):
        for kind in vars(module).values():
            if isinstance(kind, type) and issubclass(kind, BaseModel) and kind is not BaseModel:
                kind.model_rebuild()
