"""Opens a run's secrets for the length of one step, and masks them in what leaves the step."""

import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace

from agentq.core import logs, masking, secrets
from agentq.core.signals import Misfit, Signal
from agentq.engine.runtime import Runtime
from agentq.engine.summary import Summary
from agentq.graph.blueprint import Blueprint
from agentq.llm import endpoints
from agentq.llm.messages import Usage
from agentq.llm.model import Metered, Reasoning, ReplyStream
from agentq.store import sealing
from agentq.store.records import Claim


@contextmanager
def in_force(runtime: Runtime, opened: secrets.Secrets) -> Iterator[masking.Mask]:
    """Users' code in the block has these as `ctx.secrets`. They are masked, as are any that were in force before."""
    logs.mask_records()
    names = {name for agent in runtime.agents.values() for name in _names(agent)}
    mask = masking.Mask([*secrets.of_step.get().values(), *opened.values()], names)
    token = secrets.of_step.set(opened)
    try:
        with masking.applied(mask):
            yield mask
    finally:
        secrets.of_step.reset(token)


def with_secrets(runtime: Runtime, claim: Claim, work: Callable[[], Summary]) -> Summary:
    """`work` must call `check_opened` before any of users' code, and make all of the step's commits."""
    if not claim.secrets or (opened := sealing.unseal(runtime.settings, claim.secrets)) is None:
        return work()
    with in_force(runtime, opened) as mask:
        try:
            summary = work()
        except BaseException as error:
            # Celery logs it, and shows it in Flower, after the mask is gone.
            told = "".join(traceback.format_exception(error))
            if not isinstance(error, Signal) and mask.text(told) != told:
                raise RuntimeError(mask.text(told)) from None
            raise
        return replace(summary, text=mask.text(summary.text))


def check_opened(runtime: Runtime, claim: Claim) -> None:
    """Raises `Misfit` if this worker's keys do not open the run's secrets, so that it waits for one whose keys do."""
    if claim.secrets and not secrets.of_step.get():
        has = "a secrets_key that does not open" if runtime.settings.secrets_key else "no secrets_key to open"
        raise Misfit(
            f"the worker {runtime.worker} has {has} the run's secrets. "
            "Add the key that it was submitted with to the worker's AGENTQ_SECRETS_KEY."
        )


def _names(agent: Blueprint) -> Iterator[str]:
    yield from (agent.name, *(model.name for model in endpoints.known(agent.model)), *agent.nodes)
    for path in agent.nodes:
        yield path.rpartition("/")[2]
    yield from (tool.name for tool in agent.declared_tools())


@contextmanager
def masked_stream(stream: ReplyStream) -> Iterator[ReplyStream]:
    """A model that has been told a secret may write it across several pieces of text."""
    if not (mask := masking.current()):
        yield stream
        return
    masked = _MaskedStream(stream, mask)
    yield masked
    masked.flush()


class _MaskedStream:
    def __init__(self, stream: ReplyStream, mask: masking.Mask) -> None:
        self._stream = stream
        self._mask = mask
        self._undecided = ""
        self._send: Callable[[str], None] = stream.text

    def text(self, delta: str) -> None:
        self._pass_on(delta, self._stream.text)

    def reasoning(self, delta: str) -> None:
        if isinstance(self._stream, Reasoning):
            self._pass_on(delta, self._stream.reasoning)

    def flush(self) -> None:
        if text := self._undecided:
            self._undecided = ""
            self._send(self._mask.text(text))

    def _pass_on(self, delta: str, send: Callable[[str], None]) -> None:
        if send != self._send:
            self.flush()
            self._send = send
        text = self._undecided + delta
        cut = self._mask.undecided(text)
        self._undecided = text[cut:]
        if cut:
            send(self._mask.text(text[:cut]))

    def used(self, usage: Usage) -> None:
        if isinstance(self._stream, Metered):
            self._stream.used(usage)

    def on_abandon(self, close: Callable[[], object]) -> None:
        self._stream.on_abandon(close)
