"""When the ready strategies compress the history."""

from collections.abc import Callable
from functools import partial
from typing import Any, cast

from agentq import ConfigError, Context, Graph, Message, Node, ReadContext, nodes
from agentq.core.callables import Callback
from agentq.nodes import Compression

When = int | Callable[[list[Message]], object] | Callable[[ReadContext, list[Message]], object]
"""The most tokens in a request, or a test of the messages."""

TOKENS = 100_000


def trigger(when: When, option: str) -> Callable[[ReadContext, list[Message]], object]:
    """A test of whether a request with these messages is too long."""
    if not callable(when) and not (isinstance(when, int) and when > 0):
        raise ConfigError(
            f"{option}={when!r} is no trigger. Pass a number of tokens above 0, or a test of the messages."
        )
    test = Callback(when, f"{option}=", "messages") if callable(when) else None

    def too_long(ctx: ReadContext, messages: list[Message]) -> object:
        # A prompt alone has nothing in it to summarise.
        return len(messages) > 1 and (
            test(ctx, messages) if test else nodes.estimate_tokens(messages, ctx) > cast(int, when)
        )

    return too_long


class Compressor:
    """A planner's options `compression` and `compress_when`. With neither, it adds nothing to the graph."""

    def __init__(self, form: Compression | None, when: When | None) -> None:
        if not isinstance(form, Compression | None):
            raise ConfigError(f"compression={form!r} is not a form. Pass an instance, such as nodes.WholeHistory().")
        self.form = nodes.WholeHistory() if form is None and when is not None else form
        self.when = TOKENS if when is None else when
        self._too_long = trigger(self.when, "compress_when")

    def detour(self, graph: Graph[Any, Any], name: str, passes: Any, target: Node[Any, Any], *sources: Any) -> None:
        """Leads from each source through a node that compresses, if that is due. Add the direct edges afterwards."""
        if self.form is None:
            return

        def too_long(ctx: ReadContext, value: Any) -> object:
            return self._too_long(ctx, ctx.history)

        compress = graph.add(nodes.compress_history(passes, name, form=self.form))
        compress.to(target)
        for source in sources:
            source.to(compress, when=too_long)


def on_overflow(form: Compression | None, ctx: Context) -> Callable[[], object] | None:
    """For the option of `ctx.llm.call` that has this name."""
    return None if form is None else partial(form.apply, ctx)
