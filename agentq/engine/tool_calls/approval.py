"""Asks a person about a tool call, and again until what they approved is what will run."""

from pydantic_core import to_json

from agentq.core import payloads
from agentq.core.codec import Json, digest, readable
from agentq.engine.calls import Calls
from agentq.engine.journal import Journal
from agentq.errors import InvalidInput, ToolError, describe
from agentq.llm.messages import ToolResult
from agentq.store.schema import Question, Record
from agentq.tools import values
from agentq.tools.context import ToolContext
from agentq.tools.parameters import Checked
from agentq.tools.tool import AnyTool
from agentq.tools.values import Arguments

CHANGES = 2
"""How often one call is asked about again because its values changed. Some differ from worker to worker."""

DENIED = "The call was not run: a person denied it."

# Earlier versions take these entries for approvals that they do not know, and so do not run the call.
_REQUEST = "approval request"
_SUPERSEDED = "approval superseded"
_EDITED, _CALLED_WITH = "A person changed the arguments", " was called with "
_CHANGED = "It is asked again, since it would now run with values that were not shown before."
_CONVERTED = "It is asked again, since one of the tool's validators turned the edit into these values."


class _Request(Record):
    """One time that a person is asked."""

    arguments: Arguments
    """What is validated to make the call."""
    shown: Arguments
    shape: str | None = None
    """A digest of the tool's schema, with its defaults, if the one that applied is known."""
    note: str = ""
    edited: bool = False
    refused: bool = False
    """It shows an edit that was not valid."""
    changes: int = 0


class Approval:
    def __init__(self, journal: Journal, calls: Calls, tool: AnyTool, ctx: ToolContext) -> None:
        self.note = ""
        """What the model is to be told besides the result."""
        self.outdated = False
        """The values have changed since the call was first started, when it was too late to ask again."""
        self._journal = journal
        self._calls = calls
        self._tool = tool
        self._ctx = ctx

    def obtain(self, arguments: Arguments) -> tuple[Arguments, Checked]:
        """The call to run. Suspends the step while a person decides, and raises `ToolError` if it must not run."""
        journal = self._journal
        try:
            call = self._tool._prepare(arguments)
        except ValueError as error:
            raise ToolError(f"The arguments are not valid: {describe(error)}") from None
        # A person's answer stands, even if the rule that asked for it has changed since.
        if not (journal.comes_next("approval") if journal.replaying else self._is_needed(arguments, call)):
            return arguments, call
        request = _Request(arguments=arguments, shown=values.for_person(call.values, arguments))
        if journal.comes_next(_SUPERSEDED):
            journal.remember(_SUPERSEDED, None, dict)
        while True:
            request, decision = self._ask(request)
            if journal.comes_next("approval"):  # It was asked again, and only the last answer counts.
                continue
            outcome = self._judge(request, decision)
            if not isinstance(outcome, _Request):
                return outcome
            if request.shape is None:  # An earlier version would act on this answer, and never read the next.
                journal.supersede(journal.next_slot - 1, _SUPERSEDED)
            request = outcome

    def _is_needed(self, arguments: Arguments, call: Checked) -> bool:
        if test := self._tool._approval_test:
            return bool(test(self._ctx, values.for_test(call.values, arguments)))
        return bool(self._tool.approval)

    def _ask(self, request: _Request) -> tuple[_Request, Json]:
        """The request as it was really put, which an earlier attempt may have done, and the person's approval."""
        journal, tool = self._journal, self._tool
        # There is no entry where the person sees just the model's arguments, which is all that earlier versions showed.
        if journal.comes_next(_REQUEST) if journal.replaying else request.note or request.shown != request.arguments:
            new = request.model_copy(update={"shape": _shape(tool.schema) if request.shape is None else request.shape})
            request = _Request(**journal.remember(_REQUEST, None, new.model_dump))
        else:
            request = _Request(arguments=request.arguments, shown=request.arguments)
        plain = journal.replaying or request.shown == request.arguments
        question = Question(
            id=self._ctx.call_id or f"call-{journal.attempt.claim.step.id}",
            kind="approval",
            name=tool.name,
            arguments=request.shown,
            answer_schema=tool.schema if plain else _admitting(tool.schema, request.shown),
            note=request.note,
        )
        decision = self._calls.consult(question, tool.approval_timeout)
        if decision is None:
            raise ToolError("The call was not run: nobody approved it in time.")
        if not decision["approved"]:
            raise ToolError(f"{DENIED} {decision['reason']}".strip())
        return request, decision

    def _judge(self, request: _Request, decision: Json) -> tuple[Arguments, Checked] | _Request:
        """The approved call, or what to ask next."""
        shape = request.shape
        if shape is None and "question" in decision:
            shape = _shape(decision["question"].get("answer_schema"))
        # At the limit, values that keep changing are set to the approved ones, as a default factory's are.
        same_tool = shape == _shape(self._tool.schema) or request.changes >= CHANGES
        arguments, call = (request.arguments, None) if request.refused else self._as_shown(request, same_tool)
        stands = same_tool if request.refused else call is not None
        edit = None if decision["arguments"] == request.shown else decision["arguments"]
        unedited = arguments
        if edit is not None:
            arguments, call = _edited(request, unedited, edit), None
            stands = stands and (same_tool or shape is None)  # Or it may fall back on a default that has changed.
        edited = request.edited or edit is not None
        try:
            call = call or self._tool._prepare(arguments)
        except ValueError as error:
            problem = self._journal.attempt.store.settings.redact(describe(error))
            if edit is None or self._journal.replaying:
                raise ToolError(f"The call was not run: as a person approved it, it is not valid: {problem}") from None
            note, shape = f"The edit is not valid, so nothing has run: {problem}", None if stands else ""
            changes = request.changes
            return _Request(
                arguments=arguments, shown=edit, shape=shape, note=note, edited=True, refused=True, changes=changes
            )
        shown = values.for_person(call.values, arguments)
        if edit not in (None, shown) and not self._journal.replaying and self._converts(request, unedited, shown):
            return _Request(arguments=arguments, shown=shown, note=_CONVERTED, edited=True, changes=request.changes)
        if stands or self._journal.replaying:  # If more is on record, the call has begun and is too late to ask about.
            self.outdated = not stands
            if edited:
                self.note = (
                    f"{_EDITED} of the call {self._ctx.call_id} before approving it. "
                    f"{self._tool.name}{_CALLED_WITH}{to_json(shown).decode()}."
                )
            return arguments, call
        if request.changes >= CHANGES:
            raise ToolError("The call was not run: its values changed each time that a person approved them.")
        return _Request(arguments=arguments, shown=shown, note=_CHANGED, edited=edited, changes=request.changes + 1)

    def _converts(self, request: _Request, unedited: Arguments, result: Arguments) -> bool:
        """Whether the `result` of an edit would change again if it were typed in, as when euros become cents.

        The person typed beside values that were already converted, so they may have meant either. A validator that only
        tidies a value leaves its own result alone.
        """
        arguments = _edited(request, unedited, result)
        (call, first), (_, second) = self._validate(arguments), self._validate(arguments)
        return call is not None and not values.agree(first, second, result)

    def _as_shown(self, request: _Request, same_tool: bool) -> tuple[Arguments, Checked | None]:
        """Arguments that give the values which the person saw, and their call. It is None if there are none."""
        arguments, seen = request.arguments, request.shown
        call, fresh = self._validate(arguments)
        if fresh == seen:
            return arguments, call
        if call is None or not same_tool:
            return arguments, None
        if request.shape is None:  # An earlier version showed no defaults, but these are the ones that applied then.
            return arguments, call if values.adds_only(fresh, seen) else None
        # The tool's own defaults are the same, so a default factory or a validator made what differs.
        pinned = values.pinned(arguments, fresh, seen)
        _, result = self._validate(pinned)
        kept = arguments | {name: value for name, value in pinned.items() if result.get(name, ...) == seen.get(name)}
        (call, first), (_, second) = self._validate(kept), self._validate(kept)
        return (kept, call) if values.agree(first, second, seen) else (arguments, None)

    def _validate(self, arguments: Arguments) -> tuple[Checked | None, Arguments]:
        try:
            call = self._tool._prepare(arguments)
        except ValueError:
            return None, {}
        return call, values.for_person(call.values, arguments)


def edited_arguments(result: ToolResult) -> str | None:
    """If a person edited the call, the JSON that it ran with. Only the note keeps that with the history."""
    return result.note.partition(_CALLED_WITH)[2].removesuffix(".") if result.note.startswith(_EDITED) else None


def _edited(request: _Request, arguments: Arguments, edit: Arguments) -> Arguments:
    """The arguments after an edit. What a default factory made is kept."""
    made: Arguments = {name: value for name, value in arguments.items() if name not in request.arguments}
    rebased: Arguments = values.rebased(edit, request.shown, arguments)
    return made | rebased


def _shape(schema: Json) -> str:
    def without_prose(part: Json) -> Json:
        if isinstance(part, dict):
            prose = [key for key in ("title", "description") if isinstance(part.get(key), str)]
            return {key: without_prose(part[key]) for key in sorted(part) if key not in prose}
        return list(map(without_prose, part)) if isinstance(part, list) else part

    return digest(without_prose(readable(schema)))


def _admitting(schema: dict[str, Json], shown: Arguments) -> dict[str, Json]:
    """An edit may send back any value as it was shown, even one that only a default or a validator can give."""
    properties = dict(schema.get("properties", {}))
    for name in shown.keys() & properties.keys():
        try:
            payloads.checked(shown[name], {"$defs": schema.get("$defs", {}), "allOf": [properties[name]]}, name)
        except InvalidInput:
            properties[name] = {"anyOf": [properties[name], {"const": shown[name]}]}
    return schema | {"properties": properties}
