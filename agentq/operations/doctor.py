"""Checks an installation, and says how to fix what it finds. It leaves nothing behind but an archive's tables."""

import os
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Any, Literal

from agentq import archive
from agentq.celery.broker import Broker
from agentq.core import redis_url
from agentq.errors import AgentqError, Unavailable
from agentq.llm.providers import ANTHROPIC
from agentq.operations import files_check, pricing
from agentq.settings import MODEL_KEYS, Settings, load_provider_variables
from agentq.store import catalogue, figures, fleet, message_batches, permissions, runs
from agentq.store.connection import address, primary_of
from agentq.store.failover.sentinels import Sentinels
from agentq.store.schema import FORMAT, Presence, Priority
from agentq.store.store import Store

_MANAGED = "or make the same change in a managed service's console"
_NEARLY_FULL = 0.9
_LONG_WAIT_SECONDS = 60


@dataclass(frozen=True)
class Finding:
    name: str
    level: Literal["ok", "warning", "error"]
    detail: str
    fix: str = ""


def examine(settings: Settings) -> list[Finding]:
    """An error stops runs or can lose them at any time. A warning may be intended."""
    findings, key_owners = list(_url(redis_url.parse(settings.redis_url))), {ANTHROPIC}
    with closing(Store(settings, lambda wakeups: None, connections=1)) as store:
        try:
            findings += _redis(store)
            if any(finding.name == "workers" for finding in findings):  # It got as far as reading the fleet.
                key_owners = _key_owners(store)
        except Unavailable as error:
            findings.append(_unavailable(error))
    return [*findings, *_model_keys(key_owners)]


def _unavailable(error: AgentqError, name: str = "redis") -> Finding:
    """The error's last sentence is its advice, unless it has only one."""
    detail, _, fix = str(error).rpartition(". ")
    return Finding(name, "error", f"{detail}.", fix) if detail else Finding(name, "error", fix)


def _url(url: redis_url.RedisUrl) -> Iterator[Finding]:
    for detail in url.unused:
        yield Finding("url", "warning", detail, "Take that part out of AGENTQ_REDIS_URL, or correct it.")
    if len(url.places) > 1 and not url.by_sentinel:
        detail = "Only the first of its addresses is used, since all runs must be in one Redis."
        yield Finding("url", "warning", detail, "Give one address that leads to the primary, or list Sentinels.")
    if url.options.get("ssl_cert_reqs") == "none":
        fix = "Take ssl_cert_reqs out of it. If a private authority signed the certificate, add ssl_ca_certs=FILE."
        yield Finding("url", "warning", "Redis's certificate is not checked.", fix)


def _redis(store: Store) -> Iterator[Finding]:
    info = figures.server(store)
    if "sentinel" in (info.get("redis_mode"), info.get("server_mode")):
        fix = "To reach its primary, begin AGENTQ_REDIS_URL with sentinel://."
        yield Finding("redis", "error", f"{address(store.settings)} is a Sentinel.", fix)
        return
    usable = _scripts(store)
    yield from (usable, _version(info), _persistence(info), _eviction(info), _memory(info))
    yield from _sentinels(store.settings)
    if "run_id" not in info and not redis_url.parse(store.settings.redis_url).by_sentinel:
        yield _untold("failover", "a failover stops or demotes the old primary. Or allow this user +info")
    if usable.level != "ok":
        return
    yield (allowed := _permissions(store))
    if allowed.level != "ok":
        return
    yield _broker(store.settings)
    yield from _replicas(store, info)
    yield from _files(store)
    yield from _archive(store)
    load, workers = figures.load(store), fleet.workers(store)
    yield _workers(store, load, workers)
    yield from _old_workers(store, workers)
    yield from list(_queues(store, load, workers)) or [Finding("queues", "ok", "All queued work has a worker.")]
    yield from list(_prices(store)) or [Finding("prices", "ok", "Every model that is in use has a price.")]
    yield from _message_batches(store)


def _scripts(store: Store) -> Finding:
    try:
        refusal = figures.refusal(store)
    except Unavailable as error:
        return _unavailable(error)
    where = address(store.settings)
    if not refusal:
        return Finding("redis", "ok", f"{where} answers, and runs scripts.")
    if re.search("DB index|SELECT", refusal):
        return Finding("redis", "error", f"{where} refuses this database: {refusal}", "End the URL with /0.")
    fix = (
        "Use a primary Redis 7 or later that runs scripts which declare no keys, "
        f"and a user that has +eval and ~{store.key.namespace}*."
    )
    return Finding("redis", "error", f"{where} refuses agentq's scripts: {refusal}", fix)


def _permissions(store: Store) -> Finding:
    if rules := " ".join(permissions.lacking(store)):
        user = redis_url.parse(store.settings.redis_url).login.username or "default"
        fix = f"Add them to the ACL of the user {user!r}, with the commands in +@all -@dangerous, and rename none."
        return Finding("permissions", "error", f"A fleet needs what this Redis refuses: {rules}", fix)
    return Finding("permissions", "ok", "The user may use every key, channel and command that a fleet needs.")


def _broker(settings: Settings) -> Finding:
    if problem := Broker(settings).rehearse():
        fix = "Connect to Redis itself, or through a proxy that passes on blocking commands and subscriptions."
        return Finding("broker", "error", f"Celery could not send a message and take it back: {problem}", fix)
    return Finding("broker", "ok", "Celery sent a message and took it back.")


def _sentinels(settings: Settings) -> Iterator[Finding]:
    primary = primary_of(settings)
    if not isinstance(primary, Sentinels):
        return
    problems = primary.problems()
    for place, problem in problems.items():
        fix = "Mend it, or take it out of AGENTQ_REDIS_URL. A failover that it leads would be noticed late."
        yield Finding("sentinels", "warning", f"{place} names no primary: {problem}.", fix)
    if not problems:
        yield Finding("sentinels", "ok", f"All {len(primary.url.places)} in the URL name a primary.")


def _replicas(store: Store, info: Mapping[str, Any]) -> Iterator[Finding]:
    wanted, connected = store.settings.redis_replicas, info.get("connected_slaves")
    if not wanted:
        if connected:
            yield Finding("replicas", "ok", f"{connected} connected. Writes wait for none: see redis_replicas.")
        return
    try:
        store.command("DEL", store.key("run", "-"))  # No run has this id, and the write waits as any other does.
    except Unavailable as error:
        yield _unavailable(error, "replicas")
        return
    if connected == wanted:
        detail = f"Writes wait for {wanted} of {connected}, so runs pause whenever one is lost, as after a failover."
        yield Finding("replicas", "warning", detail, "Keep one replica more than redis_replicas.")
    else:
        yield Finding("replicas", "ok", f"{wanted} confirmed a write.")


def _archive(store: Store) -> Iterator[Finding]:
    state = figures.archiving(store)
    waiting = f"{state.unarchived:,} ended runs wait for their copy, the oldest for {state.oldest_seconds:,.0f} s."
    if store.has_archive:
        try:
            with store.archive.transaction("copy") as transaction:
                archive.writing.rehearse(transaction)
        except AgentqError as error:
            finding = _unavailable(error, "archive")
            yield replace(finding, detail=f"{finding.detail} Runs go on, and stay in Redis. {waiting}")
            return
        if left_out := [entry.name for entry in catalogue.read_all(store) if entry.name not in state.agents]:
            detail = f"The runs of {', '.join(left_out)} are not archived: their newest worker has no archive_url."
            yield Finding("archive", "warning", detail, "Give every worker the same AGENTQ_ARCHIVE_URL.")
        elif state.oldest_seconds <= _LONG_WAIT_SECONDS:
            yield Finding(
                "archive", "ok", f"{store.archive.address} takes writes. {state.unarchived:,} copies are due."
            )
    elif state.agents:
        detail = "The workers archive their runs, and archive_url is not set here, so those cannot be read."
        yield Finding("archive", "warning", detail, "Give clients and the server the workers' AGENTQ_ARCHIVE_URL.")
    if state.oldest_seconds > _LONG_WAIT_SECONDS:
        yield Finding("archive", "warning", waiting, "See the workers' log, and check that they reach the archive.")


def _files(store: Store) -> Iterator[Finding]:
    url = store.settings.files_url
    try:
        if url:
            files_check.rehearse(store.settings)
        is_shared = files_check.read_one_of_a_run(store)
    except AgentqError as error:
        yield _unavailable(error, "files")
        return
    if url:
        more = "A run's file is there too." if is_shared else "Workers, clients and the server must all see it."
        yield Finding("files", "ok", f"A file was written to {url}, read and removed. {more}")


def _untold(name: str, wanted: str) -> Finding:
    return Finding(name, "warning", "This Redis does not tell.", f"Check with its provider that {wanted}.")


def _version(info: Mapping[str, Any]) -> Finding:
    if "redis_version" not in info:
        return _untold("version", "it is Redis 7 or later, and not a cluster")
    version = str(info["redis_version"])
    if int(version.partition(".")[0]) < 7:
        return Finding("version", "error", f"Redis {version} is too old.", "Upgrade to Redis 7 or later, or Valkey.")
    if info.get("cluster_enabled"):
        return Finding("version", "error", "Redis Cluster is not supported.", "Use one primary, or Sentinel.")
    return Finding("version", "ok", f"Redis {version}.")


def _persistence(info: Mapping[str, Any]) -> Finding:
    if "aof_enabled" not in info:
        return _untold("persistence", "it keeps an append-only file")
    if not info["aof_enabled"]:
        detail = "The append-only file (AOF) is off, so a restart of Redis loses runs."
        fix = f"Run `CONFIG SET appendonly yes` and then put `appendonly yes` in redis.conf, {_MANAGED}."
        return Finding("persistence", "warning", detail, fix)
    if info.get("aof_last_write_status", "ok") != "ok":
        return Finding("persistence", "error", "Redis cannot write its append-only file.", "Free space on its disk.")
    return Finding("persistence", "ok", "The append-only file (AOF) is on.")


def _eviction(info: Mapping[str, Any]) -> Finding:
    policy = info.get("maxmemory_policy")
    if policy is None:
        return _untold("eviction", "its maxmemory-policy is noeviction")
    if policy == "noeviction":
        return Finding("eviction", "ok", "The policy is noeviction.")
    fix = f"Put `maxmemory-policy noeviction` in redis.conf, {_MANAGED}."
    if policy.startswith("volatile"):
        detail = f"With {policy}, a full Redis drops results and idle threads."
        return Finding("eviction", "error" if info.get("maxmemory") else "warning", detail, fix)
    return Finding("eviction", "error", f"With {policy}, a full Redis drops parts of unfinished runs.", fix)


def _memory(info: Mapping[str, Any]) -> Finding:
    if "used_memory" not in info:
        return _untold("memory", "it has memory to spare")
    used, most = info["used_memory"], info.get("maxmemory")
    detail = f"{used / 2**20:,.0f} MiB used" + (f" of {most / 2**20:,.0f} MiB." if most else ", with no limit.")
    if most and used >= most * _NEARLY_FULL:
        fix = "Raise maxmemory, or lower run_retention_seconds. Runs pause while Redis is full."
        return Finding("memory", "error" if used >= most else "warning", detail, fix)
    return Finding("memory", "ok", detail)


def _workers(store: Store, load: figures.Load, workers: list[Presence]) -> Finding:
    if workers:
        slots = sum(worker.concurrency for worker in workers)
        return Finding("workers", "ok", f"{len(workers)} live, with {slots} slots for a backlog of {load.backlog:,}.")
    return Finding(
        "workers",
        "error" if load.backlog else "warning",
        f"None is live in the namespace {store.key.namespace!r}, and the backlog is {load.backlog:,}.",
        "Start one with `agentq worker -A MODULE`, with the same AGENTQ_REDIS_URL and AGENTQ_NAMESPACE.",
    )


def _old_workers(store: Store, workers: list[Presence]) -> Iterator[Finding]:
    if not (old := [worker.name for worker in workers if worker.format < FORMAT]):
        return
    detail = f"{len(old)} of {len(workers)} are of an earlier version, such as {old[0]}."
    newer = [run.id for run in runs.unfinished(store) if run.format >= FORMAT]
    if newer:
        detail += f" Unfinished runs in format {FORMAT}, which they leave alone: {len(newer):,}, such as {newer[0]}."
    fix = "Finish the upgrade: see docs/how-to/upgrading.md."
    if len(old) < len(workers) or not newer:
        yield Finding("old workers", "warning", detail, fix)
    else:
        yield Finding("old workers", "error", detail, "Start a worker of this version, or cancel those runs with it.")


def _queues(store: Store, load: figures.Load, workers: list[Presence]) -> Iterator[Finding]:
    served = {queue for worker in workers for queue in worker.queues.split()}
    listings = catalogue.read_all(store)
    depths = Counter({store.key.namespace: load.entries})
    for lane in load.lanes:
        depths[lane.queue] += lane.depth
    for queue, depth in depths.items():
        if depth and queue not in served:
            agents = " or ".join(listing.name for listing in listings if queue in listing.queues) or "any agent"
            fix = f"Start a worker that hosts {agents}. If it is limited to some queues, add {queue} to them."
            yield Finding("queues", "error", f"{queue} holds {depth:,}, and no live worker takes from it.", fix)
    for lane in load.lanes:
        # Batch items are meant to wait.
        if lane.queue in served and lane.priority < Priority.BATCH and lane.oldest_seconds > _LONG_WAIT_SECONDS:
            detail = f"The oldest of {lane.depth:,} steps in {lane.queue} has waited {lane.oldest_seconds:,.0f} s."
            yield Finding("queues", "warning", detail, "Start more workers, or raise their concurrency.")
    if load.malformed:
        key = store.key("malformed")
        fix = f"Find their sender with `LRANGE {key} 0 9`, then `DEL {key}`."
        yield Finding("queues", "warning", f"{load.malformed:,} malformed messages were set aside.", fix)


def _prices(store: Store) -> Iterator[Finding]:
    capped = {listing.name for listing in catalogue.read_all(store) if "microdollars" in (listing.budget or {})}
    for quote in pricing.quotes(store):
        if quote.gap:
            users = f"runs of {', '.join(quote.agents)}" if quote.agents else "the runs that have chosen it"
            detail = f"The price of {quote.gap} is not known, so {users} have no cost, and take no budget in dollars."
            yield Finding(
                "prices", "error" if capped & set(quote.agents) else "warning", detail, pricing.fix(quote.gap)
            )


def _message_batches(store: Store) -> Iterator[Finding]:
    agents = [listing.name for listing in catalogue.read_all(store)]
    for agent, unfinished in message_batches.of_agents(store, agents).items():
        if problem := next((batch.problem for batch in unfinished if batch.problem), None):
            fix = "Workers keep trying, and nothing is lost. If it lasts, check their key and the account's limits."
            yield Finding("message batches", "warning", f"One of {agent} has met a problem. {problem}", fix)


def _key_owners(store: Store) -> set[str]:
    """Version 0.1 lists none, and has only Claude."""
    owners = [listing.key_owners for listing in catalogue.read_all(store)] or [None]
    return {owner for listed in owners for owner in ([ANTHROPIC] if listed is None else listed)}


def _model_keys(owners: set[str]) -> Iterator[Finding]:
    if not (wanted := [names for owner, names in MODEL_KEYS.items() if owner in owners]):
        yield Finding("model key", "ok", "No published agent needs the variable of Anthropic, OpenAI or Gemini.")
    for names in wanted:
        load_provider_variables(names)
        if found := next(filter(os.environ.get, names), None):
            yield Finding("model key", "ok", f"{found} is set. It was not tried.")
        else:
            fix = "Set it in the workers' environment or in .env. Clients and the server need none."
            yield Finding("model key", "warning", f"{names[0]} is not set here.", fix)
