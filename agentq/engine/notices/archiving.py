"""The task of an ended run's archive step: copies the run to SQL, and then lets its keys expire. It never gives up."""

import logging

from agentq.core.signals import RECHECK_SECONDS, Park
from agentq.engine.attempt import Attempt
from agentq.engine.summary import Summary
from agentq.errors import ConfigError, Unavailable, describe
from agentq.store import copying, scripts
from agentq.store.records import Progress, millis

log = logging.getLogger("agentq")

_AFTER_A_FAULT_SECONDS = 60


def run(attempt: Attempt) -> Summary:
    store, copied = attempt.store, None
    try:
        copied = copying.copy_run(store, attempt.claim.run.id)
    except copying.Outdated:
        pass
    except (Unavailable, ConfigError) as error:
        log.warning("A run stays in Redis until it can be archived. %s", error)
        # All such steps stand in one line, and only a few of them find out whether the archive is back.
        raise _failed(attempt, RECHECK_SECONDS) from None
    except Exception as error:
        log.error("A run could not be archived, and stays in Redis: %s", store.settings.redact(describe(error)))
        raise _failed(attempt, _AFTER_A_FAULT_SECONDS) from None

    def finish(progress: Progress) -> bool:
        progress.counts["archive:copied"] = int(copied is not None)
        commit, pack = attempt.committer.pack(progress)
        return scripts.finish_copy(
            store,
            commit=commit,
            texts=pack.texts,
            revision=copied.revision if copied else None,
            changes=copied.changes if copied else None,
            remembered=millis(store.settings.idempotency_retention_seconds),
        )

    attempt.commit(finish)
    return Summary("archived" if copied else "the run has changed")


def _failed(attempt: Attempt, delay: float) -> Park:
    with attempt.progress() as progress:
        progress.counts["archive:failed"] = 1
    return Park("archive", delay, "the archive")
