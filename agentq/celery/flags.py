"""Makes each of `celery worker`'s options work, and refuses a worker that cannot before it takes a message."""

import logging

import click
from celery.concurrency import prefork
from celery.worker import WorkController

from agentq.celery.patches.backend import OWN_TASKS
from agentq.core import limits
from agentq.errors import ConfigError
from agentq.store import permissions

log = logging.getLogger("agentq")


class Refused(click.ClickException, ConfigError):
    """Celery's command prints it as one line."""

    exit_code = 2


def apply(worker: WorkController) -> None:
    _check_pool(worker)
    _check_queues(worker)
    _take_over_time_limits(worker)
    if worker.prefetch_multiplier != 1 and not worker.app.conf.worker_disable_prefetch:
        log.warning(
            "With --prefetch-multiplier %d, steps wait in this worker while others are idle, and are sent again as if "
            "they were lost. Leave it out.",
            worker.prefetch_multiplier,
        )


def _check_pool(worker: WorkController) -> None:
    if worker.pool_cls.__module__ == "celery.concurrency.eventlet":
        raise Refused("agentq does not run on the eventlet pool. Leave -P out, for threads, and raise -c instead.")
    if issubclass(worker.pool_cls, prefork.TaskPool):
        if worker.pool_start_method != "fork":
            raise Refused("A spawned process cannot be given the agents. Use --pool-start-method fork, or -P threads.")
        return
    given = {
        "--autoscale": worker.options.get("autoscale"),
        "--max-tasks-per-child": worker.max_tasks_per_child,
        "--max-memory-per-child": worker.max_memory_per_child,
    }
    for flag, value in given.items():
        if value:
            raise Refused(
                f"{flag} needs a pool of processes, and this worker's is not one. Add -P prefork, or leave it out."
            )


def _check_queues(worker: WorkController) -> None:
    app = worker.app
    prefix, ours = f"{app.settings.namespace}.", {queue.name for queue in app.conf.task_queues}
    taken = set(app.amqp.queues.consume_from)
    foreign = sorted(name for name in taken - ours if not name.startswith(prefix))
    for name in foreign:
        if prefix + name in ours - taken:
            raise Refused(f"agentq's queues begin with its namespace. Write -Q {prefix}{name} in place of {name}.")
    if not foreign or any(not name.startswith(("agentq.", "celery.")) for name in app.tasks):
        return
    problem = f"This worker has no task for the queue {foreign[0]!r}, and would drop the messages in it."
    if len(foreign) == len(taken):
        raise Refused(f"{problem} Its queues are: {', '.join(sorted(ours))}.")
    log.warning("%s Give that queue to a worker of your own Celery app.", problem)


def check_redis_user(worker: WorkController) -> None:
    """Celery would take steps, and then lose its connection again and again, for want of a channel."""
    try:
        lacking = permissions.lacking(worker.app.runtime.keeper_store)
    except Exception:  # An outage is waited out, and a user that may not ask may still have all that it needs.
        return
    advice = f"Add these to its ACL: {' '.join(lacking)}. `agentq doctor` checks it."
    if any(rule.startswith("&/") for rule in lacking):
        log.critical("The Redis user may not use the channels of Celery's remote control and events. %s", advice)
        raise SystemExit(Refused.exit_code)
    if lacking:
        log.warning("The Redis user lacks rights that a worker needs. %s", advice)


def _take_over_time_limits(worker: WorkController) -> None:
    """They cap each step's time-out. Threads would ignore them, and on prefork they would look like a crash."""
    if given := [limit for limit in (worker.time_limit, worker.soft_time_limit) if limit]:
        worker.app.time_limit = min(given)
        for name in OWN_TASKS:
            worker.app.tasks[name].time_limit = worker.app.tasks[name].soft_time_limit = limits.SECONDS
