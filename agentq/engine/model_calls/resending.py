"""Sends a refused request again without the parts at fault, so that one bad message does not end a conversation.

What the run itself asks is never left out: an answer that passed over it would be wrong, so the run fails instead.
"""

from collections.abc import Callable, Mapping
from dataclasses import replace

from agentq.context.base import ReadContext
from agentq.engine.attempt import Attempt
from agentq.errors import ModelError
from agentq.llm import omissions
from agentq.llm.messages import Part, Reply, ToolCall, ToolResult
from agentq.llm.model import ModelRequest, is_too_long
from agentq.llm.omissions import Place, Unsendable
from agentq.llm.tokens import TYPICAL
from agentq.store import histories

_ROUNDS = 8
_SMALLEST_CULPRIT_TOKENS = 128
_REFUSED = "The model refused to answer it."


def until_taken(
    attempt: Attempt, ctx: ReadContext, request: ModelRequest, send: Callable[[ModelRequest], Reply]
) -> tuple[Reply, dict[str, str]]:
    """The reply, and why parts were left out for it. `request` is already without what earlier replies left out."""
    left_out: dict[str, str] = {}
    for _ in range(_ROUNDS):
        try:
            return send(request), left_out
        except ModelError as error:
            if not (culprits := _culprits(attempt, ctx, request, error)):
                raise
        redact = attempt.store.settings.redact
        more = {omissions.key(request.messages, place): redact(reason) for place, reason in culprits.items()}
        left_out |= more
        request = replace(request, messages=omissions.without(request.messages, more))
    return send(request), left_out


def _culprits(attempt: Attempt, ctx: ReadContext, request: ModelRequest, error: ModelError) -> Mapping[Place, str]:
    if isinstance(error, Unsendable):
        asked = _asked_by_this_run(request, _inherited(attempt, ctx))
        if own := {place: reason for place, reason in error.reasons.items() if place.message in asked}:
            raise ModelError(Unsendable(own).message, error.code) from None
        return error.reasons
    if error.code == "model_refused":
        unanswered = omissions.first_unanswered(request.messages)
        earlier = _inherited_parts(request, _inherited(attempt, ctx))
        return {place: _REFUSED for place in earlier if place.message >= unanswered}
    # A conversation on the side, such as a summary's, is for its caller to cut to size.
    if is_too_long(error) and request.messages[-1].id in {None, *(message.id for message in ctx.history)}:
        return dict.fromkeys(_oversized(request, _inherited(attempt, ctx)), omissions.TOO_LONG)
    return {}


def _inherited(attempt: Attempt, ctx: ReadContext) -> set[str | None]:
    """The ids of the messages and the tool results that earlier runs left in the thread."""
    run = attempt.claim.run
    if not run.in_thread or run.thread is None:
        return set()
    messages = histories.of_thread(attempt.store, run.space, run.thread)
    ids = {message.id for message in messages}
    # A run that is retried finds its own messages there.
    if attempt.claim.step.attempt > 1 and all(message.id in ids for message in ctx.history[-1:]):
        return set()
    return ids | {_result_id(result.call_id, result.text) for message in messages for result in message.tool_results}


def _asked_by_this_run(request: ModelRequest, inherited: set[str | None]) -> set[int]:
    messages = request.messages
    unanswered = range(omissions.first_unanswered(messages), len(messages))
    return {at for at in unanswered if messages[at].role == "user" and messages[at].id not in inherited}


def _oversized(request: ModelRequest, inherited: set[str | None]) -> list[Place]:
    """The largest of what an earlier run failed on, and any part of its that is most of the request by itself."""
    unanswered, half = omissions.first_unanswered(request.messages), TYPICAL.of_request(request) // 2
    sizes = {place: TYPICAL.of_parts([part]) for place, part in _inherited_parts(request, inherited).items()}
    sizes = {place: size for place, size in sizes.items() if place.message >= unanswered or size > half}
    least = max(max(sizes.values(), default=0) // 2, _SMALLEST_CULPRIT_TOKENS)
    return [place for place, size in sizes.items() if size >= least]


def _inherited_parts(request: ModelRequest, inherited: set[str | None]) -> dict[Place, Part]:
    """Those that can be left out and have not been. A call must stay for its result."""
    return {
        Place(at, index): part
        for at, message in enumerate(request.messages)
        for index, part in enumerate(message.parts)
        if (_result_id(part.call_id, part.text) if isinstance(part, ToolResult) else message.id) in inherited
        and not (isinstance(part, ToolCall) or omissions.is_note(part))
    }


def _result_id(call_id: str, text: str) -> str:
    """A request regroups results, so their messages' ids are lost. Gateways repeat a call's id."""
    return f"{call_id} {hash(text)}"
