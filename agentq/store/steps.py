"""The transitions that workers make. A commit gives False when its token no longer counts, and changes nothing."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from agentq.core.codec import Json
from agentq.core.signals import Park
from agentq.errors import NotFound, describe
from agentq.store.records import Child, Claim, Failure, Progress, RunRecord, Status, StepRecord, millis
from agentq.store.store import Store
from agentq.store.texts import Packer


def look(store: Store, run: str, step: str, token: str, worker: str, traced: bool = False) -> Claim | None:
    lease = millis(store.settings.lease_seconds)
    return _claim(
        store, store.transition("look", run=run, step=step, token=token, worker=worker, lease=lease, traced=traced)
    )


def claim(store: Store, run: str, step: str, token: str, worker: str, codes: Mapping[str, str]) -> Claim | None:
    lease = millis(store.settings.lease_seconds)
    found = store.transition("claim", run=run, step=step, token=token, worker=worker, lease=lease, codes=codes)
    return _claim(store, found)


def renew(store: Store, leased: Mapping[str, tuple[str, str]]) -> tuple[set[str], set[str]]:
    """Takes a run and a step for each token. Gives the tokens that are void, and those past their deadline."""
    addresses = {token: f"{run} {step}" for token, (run, step) in leased.items()}
    answer = store.transition("renew", leased=addresses, lease=millis(store.settings.lease_seconds))
    return set(answer["void"]), set(answer["overdue"])


def hand_back(store: Store, run: str, step: str, token: str) -> None:
    store.transition(
        "park",
        run=run,
        step=step,
        token=token,
        delay=0,
        code="handed_back",
        reason="its worker stopped",
        tally="handovers",
    )


@dataclass(frozen=True)
class Admission:
    wait: Park | None
    """What the step must wait for first. With None, its call is reserved."""


class OutOfSteps(Exception):
    """The run has made as many node visits as `max_steps` allows. Nothing was committed."""


@dataclass(frozen=True)
class Committer:
    """The right to commit one step."""

    store: Store
    run: str
    step: str
    token: str

    def record(self, progress: Progress) -> bool:
        return bool(self._commit("record", progress, Packer()))

    def admit(
        self, progress: Progress, model: str, wants: Mapping[str, int], rate_costs: Mapping[str, float]
    ) -> Admission | None:
        answer = self._commit("admit", progress, Packer(), model=model, wants=wants, rate_costs=rate_costs)
        if not answer:
            return None
        if answer.get("over_budget"):
            return Admission(Park("budget", 0, "its budget", wants=wants))
        return Admission(Park(answer["code"], answer["delay"] / 1000, answer["reason"]) if "delay" in answer else None)

    def finish(self, progress: Progress, result: Json, in_chord: bool = False) -> bool:
        pack = Packer()
        return bool(self._commit("finish", progress, pack, result=pack(result), in_chord=in_chord))

    def suspend(
        self,
        progress: Progress,
        children: Sequence[Child],
        in_sequence: bool = False,
        cursor: Json = None,
        visit: str | None = None,
    ) -> bool:
        """`visit` is the id of the node visit that this begins. It counts against `max_steps`."""
        pack = Packer()
        answer = self._commit(
            "suspend",
            progress,
            pack,
            children=[_child(child, pack) for child in children],
            in_sequence=in_sequence,
            cursor=cursor and pack(cursor),
            visit=visit,
            starts=True,
        )
        if answer == "max_steps":
            raise OutOfSteps
        return bool(answer)

    def park(self, progress: Progress, park: Park, resumed: bool = False) -> bool:
        """With a `tally` the attempt failed. With none it only has to wait."""
        delay, reason = millis(park.delay), self.store.settings.redact(park.reason)
        pause = {"model": park.pause_model, "delay": delay} if park.pause_model and delay else None
        options = {"code": park.code, "tally": park.tally, "wants": park.wants, "pause": pause, "resumed": resumed}
        return bool(self._commit("park", progress, Packer(), delay=delay, reason=reason, **options))

    def succeed(self, progress: Progress, output: Json) -> bool:
        pack = Packer()
        return bool(self._commit("end", progress, pack, status=Status.SUCCEEDED, output=pack(output), starts=True))

    def fail(self, progress: Progress, failure: Failure, status: Status = Status.FAILED) -> bool:
        return bool(self._commit("end", progress, Packer(), status=status, error=failure.for_lua()))

    def _commit(self, name: str, progress: Progress, pack: Packer, **arguments: Any) -> Any:
        packed = _progress(progress, pack)
        return self.store.transition(
            name, pack.texts, run=self.run, step=self.step, token=self.token, progress=packed, **arguments
        )


def _present(**fields: Any) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value is not None}


def _progress(progress: Progress, pack: Packer) -> dict[str, Any]:
    return _present(
        number=progress.number,
        head=progress.head,
        events=[
            _present(type=item.type, data=pack(item.data), node=item.node, step=item.step) for item in progress.events
        ],
        history={
            entry.id: f"{entry.previous or '-'} {'=' if entry.replaces else '+'} {pack(entry.messages)}"
            for entry in progress.history
        },
        entries=[{"slot": slot, "asked": asked, "value": pack(value)} for slot, asked, value in progress.entries],
        bills=[bill.for_lua() for bill in progress.bills],
    )


def _child(child: Child, pack: Packer) -> dict[str, Any]:
    question = child.question
    return _present(
        step=child.step.for_lua(),
        input=pack(question or child.input),
        question=question and {"id": question.id, "kind": question.kind, "name": question.name},
        run=child.run and child.run.for_lua(),
        budget=child.budget,
    )


def _claim(store: Store, found: dict[str, Any] | None) -> Claim | None:
    if not found:
        return None
    run = RunRecord.model_validate(found["run"])
    documents = [
        found.get("input", "null"),
        found.get("run_input", "null"),
        *(item or "null" for item in found["journal"]),
    ]
    step = StepRecord.model_validate(found["step"])
    try:
        input, run_input, *entries = store.unpack(run.space, documents)
    except (ValueError, NotFound) as error:  # It would otherwise be sent again for ever.
        failure = Failure(code="unreadable", message=f"What it stored cannot be read back: {describe(error)}")
        Committer(store, run.id, step.id, step.token or "").fail(Progress(), failure)
        return None
    journal = {slot: (entry[0], entry[1]) for slot, entry in enumerate(entries) if entry}
    return Claim(run, step, input, journal, run_input, found.get("paused", 0) / 1000)
