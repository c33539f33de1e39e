"""Tool calls whose work ends elsewhere. Their secrets and outcomes are kept with their run, and expire with it."""

import hmac

from agentq.core import payloads
from agentq.core.callback_tokens import Token, new_secret
from agentq.core.codec import Json
from agentq.errors import Conflict, InvalidInput, NotFound
from agentq.store import restoring, schema, scripts
from agentq.store.records import Progress
from agentq.store.steps import Committer
from agentq.store.store import Store
from agentq.store.texts import Packer

_UNKNOWN = (
    "No tool call has this callback token. It may be incomplete or for another namespace, or its run has expired."
)
_TOO_LATE = {
    "timed_out": "The call timed out before this result came, and the model was told so.",
    "cancelled": "The call's run was cancelled, so its result is no longer wanted.",
    "ended": "The call has ended without a callback: its tool returned or failed, rather than defer.",
}


def open(committer: Committer, progress: Progress, input: Json) -> Token | None:
    """The step's token, which is the same in every attempt. `input` replaces the step's own."""
    commit, pack = committer.pack(progress)
    document = pack(input)
    secret = scripts.open_callback(
        committer.store, commit=commit, texts=pack.texts, secret=new_secret(), input=document
    )
    return Token(committer.run, committer.step, secret) if secret else None


def defer(committer: Committer, progress: Progress, wait: scripts.Wait | None) -> scripts.Deferred | None:
    """Only the first attempt to defer needs to say what it waits for."""
    commit, pack = committer.pack(progress)
    return scripts.defer(committer.store, commit=commit, texts=pack.texts, wait=wait)


def find(store: Store, text: str) -> Token:
    """Raises `NotFound` unless a call was given this token."""
    token = Token.parse(text.strip()) if isinstance(text, str) else None
    if token and store.has_archive and not store.command("EXISTS", store.key("run", token.run)):
        restoring.runs(store, [token.run])
    secret = token and store.command("HGET", store.key("run", token.run), schema.field("callback", token.step))
    if not (token and secret and hmac.compare_digest(secret, token.secret.encode())):
        raise NotFound(_UNKNOWN)
    return token


def complete(store: Store, text: str, result: object, error: str | None, by: str | None = None) -> bool:
    """Gives whether this is the call's outcome, which it is not if another came first."""
    if error is None:
        outcome = {"result": payloads.checked(result, None, "result")}
    elif result is not None:
        raise InvalidInput("Give a result or an error, not both.", "error")
    elif isinstance(error, str) and error.strip():
        outcome = {"error": payloads.checked(error, None, "error")}
    else:
        raise InvalidInput("error must be text that tells the model what went wrong.", "error")
    token, pack = find(store, text), Packer()
    document = pack(outcome)
    answer = scripts.complete(
        store, run_id=token.run, step_id=token.step, secret=token.secret, outcome=document, texts=pack.texts, by=by
    )
    if answer == "unknown":
        raise NotFound(_UNKNOWN)
    if answer in _TOO_LATE:
        raise Conflict(_TOO_LATE[answer])
    return answer == "completed"
