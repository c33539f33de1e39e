"""The transitions that workers make. A commit gives False when its token no longer counts, and changes nothing."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from os.path import commonprefix

from agentq.core.codec import Json, digest
from agentq.core.signals import RECHECK_SECONDS, Park
from agentq.errors import RunFailed, describe
from agentq.llm.messages import ToolCall
from agentq.store import event_log, journals, maps, scripts, shelf
from agentq.store.records import Child, Claim, NewEvent, Progress, ReplyBill, millis
from agentq.store.schema import Bill, Failure, FileRecord, RunRecord, Status, StepRecord, limit
from agentq.store.shelf import Shelf
from agentq.store.store import Evicted, Store
from agentq.store.texts import Packer, marks


def look(
    store: Store,
    run: str,
    step: str,
    token: str,
    worker: str,
    traced: bool = False,
    end_hook_timeouts: Mapping[str, int] | None = None,
) -> Claim | None:
    lease = millis(store.settings.lease_seconds)
    found = scripts.look(
        store,
        run_id=run,
        step_id=step,
        token=token,
        worker=worker,
        lease=lease,
        traced=traced,
        end_hook_timeouts=end_hook_timeouts,
    )
    return _unpacked(store, found) if found else None


def claim(store: Store, run: str, step: str, token: str, worker: str, versions: Mapping[str, str]) -> Claim | None:
    lease = millis(store.settings.lease_seconds)
    found = scripts.claim(store, run_id=run, step_id=step, token=token, worker=worker, lease=lease, versions=versions)
    return _unpacked(store, found) if found else None


def renew(store: Store, leased: Mapping[str, tuple[str, str]]) -> tuple[set[str], set[str]]:
    """Takes a run and a step for each token. Gives the tokens that are void, and those past their deadline."""
    addresses = {token: f"{run} {step}" for token, (run, step) in leased.items()}
    renewed = scripts.renew(store, addresses=addresses, lease=millis(store.settings.lease_seconds))
    return set(renewed.void), set(renewed.overdue)


def hand_back(store: Store, run: str, step: str, token: str) -> None:
    commit = scripts.Commit(run=run, step=step, token=token)
    reason = "its worker stopped"
    scripts.park(store, commit=commit, texts={}, delay=0, code="handed_back", reason=reason, tally="handovers")


@dataclass(frozen=True)
class Admission:
    wait: Park | RunFailed | None
    """What the step must wait for first, or why it fails. With None, its call is reserved."""
    was_down: bool = False


class OutOfSteps(Exception):
    """The run has made as many node visits as `max_steps` allows. Nothing was committed."""


@dataclass(frozen=True)
class Committer:
    """The right to commit one step."""

    store: Store
    run: str
    step: str
    token: str
    shelf: Shelf = field(default_factory=Shelf)

    def record(self, progress: Progress) -> scripts.Recorded:
        commit, pack = self.pack(progress)
        return scripts.record(self.store, commit=commit, texts=pack.texts)

    def take_steers(
        self, progress: Progress, slot: int, asked: str, head: str | None, screened: Mapping[int, Json]
    ) -> scripts.Taken | None:
        """`screened` has each steer's message by its sequence number, or None for one that was refused."""
        commit, pack = self.pack(progress)
        offers = {str(number): pack([message]) if message else "" for number, message in screened.items()}
        return scripts.take_steers(
            self.store, commit=commit, texts=pack.texts, slot=slot, asked=asked, head=head, offers=offers
        )

    def hand_off(self, progress: Progress, to: RunRecord, cursor: Json) -> bool:
        """Gives the run what `to` has from its agent, and has that agent's dispatcher go on from `cursor`."""
        commit, pack = self.pack(progress)
        return scripts.hand_off(self.store, commit=commit, texts=pack.texts, to=to.for_lua(), cursor=pack(cursor))

    def admit(
        self,
        progress: Progress,
        model: str,
        wants: Mapping[str, int],
        rate_costs: Mapping[str, float],
        heeds_health: bool | None = None,
    ) -> Admission | None:
        commit, pack = self.pack(progress)
        verdict = scripts.admit(
            self.store,
            commit=commit,
            texts=pack.texts,
            model=model,
            wants=wants,
            rate_costs=rate_costs,
            heeds_health=heeds_health,
        )
        match verdict.outcome:
            case "admitted":
                return Admission(None, verdict.was_down)
            case "budget":
                return Admission(Park("budget", 0, "its budget", wants=wants))
            case "spent":
                return Admission(RunFailed("Its budget is spent. To go on, top it up and retry.", "budget_spent"))
            case "model_pause":
                return Admission(Park("model_pause", verdict.delay / 1000, "the model is backing off", model=model))
            case "model_down":
                return Admission(Park("model_pause", verdict.delay / 1000, "the model is down"))
            case "rate_limit":
                reason, cost = "the model's rate limit", max(rate_costs.values())
                delay, has_choice = verdict.delay / 1000, bool(heeds_health)
                return Admission(Park("rate_limit", delay, reason, model=model, cost=cost, has_choice=has_choice))
            case "refused":
                return None

    def open_folder(self, progress: Progress, folder: str) -> str | None:
        commit, pack = self.pack(progress)
        return scripts.open_folder(self.store, commit=commit, texts=pack.texts, folder=folder)

    def put_file(self, progress: Progress, folder: str, file: FileRecord, only_own: bool) -> str | None:
        commit, pack = self.pack(progress)
        return scripts.put_file(
            self.store, commit=commit, texts=pack.texts, folder=folder, file=file.for_lua(), only_own=only_own
        )

    def finish(self, progress: Progress, result: Json, in_chord: bool = False) -> bool:
        commit, pack = self.pack(progress)
        return scripts.finish_step(self.store, commit=commit, texts=pack.texts, result=pack(result), in_chord=in_chord)

    def suspend(
        self,
        progress: Progress,
        children: Sequence[Child],
        in_sequence: bool = False,
        cursor: Json = None,
        visit: str | None = None,
    ) -> bool:
        """`visit` is the id of the node visit that this begins. It counts against `max_steps`."""
        progress.events += [_tool_called(child.step, child.call) for child in children if child.call]
        commit, pack = self.pack(progress)
        new_steps = [_new_step(child, pack) for child in children]
        ending = _take_common_ending(new_steps)
        outcome = scripts.suspend(
            self.store,
            commit=commit,
            texts=pack.texts,
            children=new_steps,
            in_sequence=in_sequence,
            cursor=cursor and pack(cursor),
            visit=visit,
            ending=ending,
        )
        if outcome == "out_of_steps":
            raise OutOfSteps
        return outcome == "suspended"

    def start_map(self, progress: Progress, children: Sequence[Child], concurrency: int) -> bool:
        commit, pack = self.pack(progress)
        page = maps.pack_items(children, pack)
        return scripts.start_map(
            self.store, commit=commit, texts=pack.texts, page=page, count=len(children), concurrency=concurrency
        )

    def park(self, progress: Progress, park: Park, resumed: bool = False) -> bool:
        """With a `tally` the attempt failed. With none it only has to wait."""
        commit, pack = self.pack(progress)
        return scripts.park(
            self.store,
            commit=commit,
            texts=pack.texts,
            delay=millis(park.delay),
            code=park.code,
            reason=self.store.settings.redact(park.reason),
            tally=park.tally,
            wants=park.wants,
            pause_model=park.pause_model,
            resumed=resumed,
            gate=_gate(park),
            cost=park.cost,
        )

    def succeed(self, progress: Progress, output: Json, notes: Json = None) -> bool:
        commit, pack = self.pack(progress)
        return scripts.finish_run(
            self.store,
            commit=commit,
            texts=pack.texts,
            status=Status.SUCCEEDED,
            output=pack(output),
            notes=pack(notes) if notes else None,
        )

    def fail(self, progress: Progress, failure: Failure, status: Status = Status.FAILED) -> bool:
        commit, pack = self.pack(progress)
        raised = failure.traceback and event_log.packed(
            {"error": failure.message}, {"traceback": failure.traceback}, pack
        )
        return scripts.finish_run(
            self.store, commit=commit, texts=pack.texts, status=status, failure=failure.for_lua(), raised=raised
        )

    def pack(self, progress: Progress) -> tuple[scripts.Commit, Packer]:
        """The commit for a script, and the packer of the other documents that go with it."""
        pack = self.shelf.packer()
        packed = scripts.PackedProgress(
            number=progress.number,
            events=[_event(event, pack) for event in progress.events],
            history={
                entry.id: f"{entry.previous or '-'} {'=' if entry.replaces else '+'} {pack(entry.messages)}"
                for entry in progress.history
            },
            entries=[{"slot": slot, "asked": asked, "value": pack(value)} for slot, asked, value in progress.entries],
            bills=[packed_bill(bill, pack) for bill in progress.bills],
            counts=progress.counts,
        )
        if progress.head:
            packed["head"] = progress.head
        if progress.format > 1:
            packed["format"] = progress.format
        if progress.open_bill:
            packed["open_bill"] = progress.open_bill().for_lua()
        return scripts.Commit(run=self.run, step=self.step, token=self.token, progress=packed), pack


def _gate(park: Park) -> str | None:
    """Steps that wait for the same thing stand in one line, so that only a few of them ask whether it has come."""
    if park.model is not None:
        return limit("model_or_another" if park.has_choice else "model", park.model)
    if park.code in ("misfit", "tool_server", "archive") and not park.tally and park.delay <= RECHECK_SECONDS:
        return limit("trial", digest(park.reason))
    return None


def _event(event: NewEvent, pack: Packer) -> dict[str, str]:
    fields = {
        "type": event.type,
        "data": event_log.packed(event.data, event.record, pack),
        "node": event.node,
        "step": event.step,
    }
    return {name: value for name, value in fields.items() if value is not None}


def packed_bill(bill: Bill, pack: Packer) -> scripts.Fields:
    if not isinstance(bill, ReplyBill):
        return bill.for_lua()
    usage = {name: amount for name, amount in bill.usage.items() if amount}
    data = {"model": bill.model, "usage": usage, "stop_reason": bill.reply.stop_reason}
    message = bill.reply.message.model_dump(exclude_none=True)
    return bill.for_lua() | {"entry": event_log.packed(data, {"message": message}, pack)}


def _tool_called(step: StepRecord, call: ToolCall) -> NewEvent:
    data = {"tool": call.name, "call_id": call.id, "arguments": call.arguments}
    return NewEvent("tool_called", data, step.node, step.id)


def _new_step(child: Child, pack: Packer) -> scripts.NewStep:
    new = scripts.NewStep(step=child.step.for_lua(), input=pack(child.question or child.input))
    if question := child.question:
        new["question"] = {"id": question.id, "kind": question.kind, "name": question.name}
    if child.run:
        new["run"] = child.run.for_lua()
    if child.budget:
        new["budget"] = child.budget
    return new


def _take_common_ending(new_steps: Sequence[scripts.NewStep]) -> str:
    """Cuts off what all their inputs end with, such as branches' scope, so that Redis parses it only once."""
    if len(new_steps) < 2:
        return ""
    ending = commonprefix([new["input"][::-1] for new in new_steps])[::-1]  # noqa: RUF071
    for new in new_steps:
        new["input"] = new["input"].removesuffix(ending)
    return ending


def _unpacked(store: Store, found: scripts.Found) -> Claim | None:
    run, step = found.run, found.step
    if (slots := journals.whole(store, found)) is None:
        return None
    documents = [found.input, found.run_input, found.input_notes, *slots]
    try:
        input, run_input, notes, *entries = shelf.unpack(store, run.space, documents)
    except (ValueError, Evicted) as error:  # It would otherwise be sent again for ever.
        code = "evicted" if isinstance(error, Evicted) else "unreadable"
        failure = Failure(code=code, message=f"What it stored cannot be read back: {describe(error)}")
        Committer(store, run.id, step.id, step.token or "").fail(Progress(), failure)
        return None
    journal = {slot: (entry[0], entry[1]) for slot, entry in enumerate(entries) if entry}
    stored = {name for document in documents for name in marks(document)}
    return Claim(run, step, input, journal, run_input, found.paused / 1000, notes, stored, found.secrets, found.prices)
