"""A step's task: claims a node, a tool call or a notice, runs one attempt at it, and commits how that ended."""

import logging
import os
import time
from functools import partial

from agentq.core import telemetry, threads
from agentq.core.signals import Park
from agentq.engine import failures, node_step, spans, unsealing
from agentq.engine.attempt import Attempt
from agentq.engine.journal import Suspend
from agentq.engine.model_calls.batched_call import AwaitBatch
from agentq.engine.notices import archiving, delivery, end_hooks
from agentq.engine.runtime import Runtime
from agentq.engine.summary import STALE, Summary
from agentq.engine.tool_calls import tool_step
from agentq.store import steps
from agentq.store.records import millis
from agentq.store.schema import ARCHIVE_STEP

log = logging.getLogger("agentq")


def perform(
    runtime: Runtime, run: str, step: str, token: str, in_chord: bool, time_limit: float | None = None
) -> Summary:
    claim = steps.claim(runtime.store, run, step, token, runtime.worker, runtime.versions)
    if claim is None:
        return STALE
    if time_limit and claim.step.timeout:
        claim.step.timeout = min(claim.step.timeout, millis(time_limit))
    attempt = runtime.attempts[token] = Attempt(runtime, claim, token)
    work = partial(failures.telling_bad_data, attempt, partial(_attempt, attempt, in_chord))
    try:
        with spans.step_span(claim) as conclude:
            summary = unsealing.with_secrets(runtime, claim, work)
            conclude(summary.text, summary.failed)
            return summary
    finally:
        del runtime.attempts[token]
        if runtime.in_child_process and attempt.abandoned:
            _end_process_if_still_running()


def _attempt(attempt: Attempt, in_chord: bool) -> Summary:
    try:
        return _run(attempt, in_chord)
    except Suspend as suspend:
        children, in_sequence, concurrency = suspend.children, suspend.in_sequence, suspend.concurrency
        if concurrency:
            attempt.commit(lambda progress: attempt.committer.start_map(progress, children, concurrency))
        else:
            attempt.commit(lambda progress: attempt.committer.suspend(progress, children, in_sequence))
        return Summary(f"suspended for {len(children)} {children[0].step.kind} step(s)")
    except AwaitBatch as waiting:
        waiting.commit(attempt)
        return Summary("waiting for a Message Batch")
    except Park as signal:
        park = signal
        attempt.commit(lambda progress: attempt.committer.park(progress, park, resumed=attempt.announced))
        return Summary(f"tried again in {park.delay:.1f} s" if park.tally else "waiting", failed=bool(park.tally))


def _run(attempt: Attempt, in_chord: bool) -> Summary:
    step = attempt.claim.step
    if step.id == ARCHIVE_STEP:
        return archiving.run(attempt)
    if step.is_end_hook:
        return end_hooks.run(attempt)
    if step.kind == "notice":
        return delivery.run(attempt)
    if step.lost >= failures.HOOK_CRASH_LIMIT:
        return failures.give_up_on_hooks(attempt)
    unsealing.check_opened(attempt.runtime, attempt.claim)
    return tool_step.run(attempt, in_chord) if step.kind == "tool" else node_step.run(attempt)


def _end_process_if_still_running() -> None:
    """This is what makes a time limit hard on prefork. The pool starts another process."""
    give_up = time.monotonic() + 1
    while threads.left_behind:
        if time.monotonic() > give_up:
            log.warning("Code that was cancelled or timed out is still running, so its process ends.")
            telemetry.flush()
            os._exit(1)
        time.sleep(0.02)
