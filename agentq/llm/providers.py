"""The models that ship with agentq. Naming one imports no SDK."""

from dataclasses import KW_ONLY, dataclass, field

from agentq.llm.messages import Reply
from agentq.llm.model import DEFAULT_MODEL, ModelRequest, ReplyStream


@dataclass(frozen=True)
class Claude:
    """A model behind the Messages API. The key and address default to the SDK's own variables."""

    name: str = DEFAULT_MODEL
    _: KW_ONLY
    api_key: str | None = field(default=None, repr=False)
    base_url: str | None = None
    cache: bool = True

    def complete(self, request: ModelRequest, stream: ReplyStream) -> Reply:
        from agentq.llm.claude import adapter

        return adapter.complete(request, stream, adapter.shared_client(self.api_key, self.base_url), self.cache)
