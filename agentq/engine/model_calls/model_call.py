"""One call to the model: its hooks, its retries and its events."""

import time
from dataclasses import replace
from functools import partial

from agentq.context.base import ReadContext
from agentq.core.codec import digest
from agentq.core.signals import Park, back_off
from agentq.engine import files, spans, unsealing
from agentq.engine.attempt import Attempt
from agentq.engine.model_calls import billing, fallback, recording, resending
from agentq.engine.model_calls.batched_call import Rounds
from agentq.errors import ModelError
from agentq.graph.blueprint import Blueprint
from agentq.llm import authors, endpoints, keys, omissions
from agentq.llm.conversation import well_formed, with_parts
from agentq.llm.endpoints import Endpoint, Fallback
from agentq.llm.messages import Message, Part, Reply, ToolCall, Usage
from agentq.llm.model import PAUSED, ModelRequest, check_stop_reason
from agentq.store.records import NewEvent


def call(attempt: Attempt, agent: Blueprint, ctx: ReadContext, request: ModelRequest, stream: bool, slot: int) -> Reply:
    attempt.with_next_entry.clear()
    rounds = Rounds(attempt, request, slot, attempt.runtime.versions[agent.name])
    if (shaped := agent.hooks.apply("before_model", ctx, request)) is not request:
        request = replace(shaped, messages=well_formed(shaped.messages))
    left_out: dict[str, str] = {}
    model = endpoints.chosen(agent.model, ctx)
    found = rounds.resume(endpoints.for_call(model, request.model))

    def prepare(endpoint: Endpoint) -> ModelRequest:
        messages = omissions.without(authors.readable_by(endpoint, request.messages))
        return replace(request, model=endpoint.name, messages=messages)

    def complete(endpoint: Endpoint, request: ModelRequest, reserved: billing.Reserved) -> tuple[Reply, dict[str, str]]:
        reply, left_out = _complete(attempt, ctx, endpoint, request, reserved, stream, rounds)
        return signed(reply, endpoint), left_out

    def signed(reply: Reply, endpoint: Endpoint) -> Reply:
        message = authors.signed(reply.message, endpoint, had_choice=endpoint.model is not agent.model)
        return reply.model_copy(update={"message": message})

    try:
        if playback := attempt.runtime.playback:
            by_name = {endpoint.name: endpoint for endpoint in found}
            played = playback.reply(attempt.claim, slot, {name: prepare(each) for name, each in by_name.items()})
            reply, left_out = signed(played.reply, by_name[played.model]), played.left_out
        elif isinstance(model, Fallback) and len(found) > 1:
            reply, left_out = fallback.first_to_answer(attempt, found, model._cooldown, prepare, complete)
        else:
            prepared = prepare(found[0])
            reply, left_out = complete(found[0], prepared, billing.admit(attempt, found[0], prepared))
        reply = agent.hooks.apply("after_model", ctx, reply, _as_reply)
    except Exception as error:
        rounds.reject()
        if not isinstance(error, ModelError):
            raise
        retry_later(attempt, error, found[0].key if len(found) == 1 else "")
        if (supplied := agent.hooks.rescue("on_model_error", ctx, error)) is None:
            raise
        reply = _as_reply(None, supplied)
    return _tidied(reply, left_out, seed=digest(attempt.claim.run.id, attempt.claim.step.id, slot, size=8))


def retry_later(attempt: Attempt, error: ModelError, endpoint: str) -> None:
    """Parks the step if the error is transient and it has tries left. Its `retry_after` pauses the endpoint, if any."""
    setbacks = attempt.claim.step.setbacks
    if not error.transient:
        return
    if setbacks < attempt.store.settings.model_retries:
        delay = back_off(setbacks) if error.retry_after is None else error.retry_after
        raise Park(
            "retry", delay, error.message, "setbacks", pause_model=endpoint if endpoint and error.retry_after else None
        )
    error.code = "model_unavailable"


def _as_reply(old: Reply | None, new: Reply | str) -> Reply:
    return Reply(message=Message.assistant(new), usage=old.usage if old else Usage()) if isinstance(new, str) else new


def _complete(
    attempt: Attempt,
    ctx: ReadContext,
    endpoint: Endpoint,
    request: ModelRequest,
    reserved: billing.Reserved,
    stream: bool,
    rounds: Rounds,
) -> tuple[Reply, dict[str, str]]:
    began = time.monotonic()

    # A request that is sent in place of a refused one is not admitted again: waiting would forget what to leave out.
    def send(request: ModelRequest) -> Reply:
        with_files = files.with_files(attempt, request)
        recording.started(attempt, request, provider=endpoint.named_provider)
        meter = billing.Meter(attempt, endpoint, request, reserved, stream)
        with spans.model_span(request, endpoint) as describe_reply:
            try:
                seconds = attempt.store.settings.model_timeout_seconds
                with attempt.model_deadline(seconds), unsealing.masked_stream(meter) as masked:
                    reply = endpoint.model.complete(with_files, masked)
            except Exception as error:
                keys.hide(error, getattr(endpoint.model, "api_key", None))
                meter.charge_cut_off()
                recording.failed(attempt, error)
                raise
            meter.charge(reply)
            describe_reply(reply)
        try:
            check_stop_reason(reply, request)
        except ModelError as error:
            recording.failed(attempt, error)
            raise
        return reply

    is_batched = rounds.serves(endpoint)
    sender = partial(rounds.reply, endpoint, streams=stream) if is_batched else send
    reply, left_out = resending.until_taken(attempt, ctx, request, sender)
    for reason in dict.fromkeys(left_out.values()):
        problem = f"Part of the conversation is left out of what the model is sent. {reason}"
        attempt.with_next_entry.append(NewEvent("problem_reported", {"message": problem}))
    seconds = round(rounds.seconds if is_batched else time.monotonic() - began, 3)
    usage = reply.usage.model_dump(exclude_defaults=True)
    data = {"model": request.model, "stop_reason": reply.stop_reason, "usage": usage, "seconds": seconds}
    attempt.with_next_entry.append(NewEvent("model_finished", data | {"provider": endpoint.named_provider}))
    return reply, left_out


def _tidied(reply: Reply, left_out: dict[str, str], seed: str) -> Reply:
    """Keeps calls only where the model stopped for them, each with an id of its own."""
    parts: list[Part] = []
    ids = {""}
    for part in reply.message.parts:
        if isinstance(part, ToolCall):
            if reply.stop_reason != "tool_use":
                continue
            if part.id in ids:
                part = part.model_copy(update={"id": f"call_{seed}_{len(parts)}"})
            ids.add(part.id)
        parts.append(part)
    marks = {"paused": reply.stop_reason in PAUSED, "left_out": left_out}
    return reply.model_copy(update={"message": with_parts(reply.message, parts).model_copy(update=marks)})
