"""What an error of the API means for the run."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Self

import anthropic
import httpx2

from agentq.core import retry_after
from agentq.errors import ModelError, describe, to_install
from agentq.llm.claude.options import Block
from agentq.llm.claude.wire import Exchange
from agentq.llm.model import is_too_long
from agentq.llm.omissions import Place, Unsendable

# The API's own types, and then Bedrock's.
_TRANSIENT_TYPES = re.compile(
    "(api|overloaded|rate_limit|timeout)_error"
    "|(internalServer|modelStreamError|modelTimeout|serviceUnavailable|throttling)Exception",
    re.IGNORECASE,
)
_PATH = re.compile(r"messages(?:\.\w+)+")


@dataclass(eq=False)
class Refusal(Exception):
    """An error that the API gave: as a response, in mid-stream or as a result in a Message Batch."""

    said: str
    status: int | None = None
    """The last two have none, and only the type tells what they are."""
    type: str | None = None
    code: str | None = None
    paths: list[str] = field(default_factory=list)
    request_id: str | None = None
    should_retry: bool | None = None
    retry_after: float | None = None
    credentials: str = "ANTHROPIC_API_KEY"

    @classmethod
    def of_body(cls, body: object, otherwise: str) -> Self:
        """Vertex may put its error in a list, and Bedrock's is only a message."""
        outer = _table(body[0] if isinstance(body, list) and body else body)
        error = _table(outer.get("error")) or outer
        details = _table(error.get("details"))
        paths = details.get("paths")
        return cls(
            said=str(error.get("message") or error.get("Message") or otherwise[:300]),
            type=_text(error.get("type")),
            code=_text(details.get("error_code")),
            paths=list(map(str, paths)) if isinstance(paths, list) else [],
            request_id=_text(outer.get("request_id")),
        )

    @property
    def is_transient(self) -> bool:
        if self.is_spend_limit:
            return False
        if self.should_retry is not None:
            return self.should_retry
        if self.status is None:
            return bool(_TRANSIENT_TYPES.fullmatch(self.type or ""))
        return self.status in (408, 409, 429) or self.status >= 500

    @property
    def is_spend_limit(self) -> bool:
        return (
            self.status == 402
            or self.type == "billing_error"
            or (self.code or "").endswith("spend_limit_reached")
            or "API usage limits" in self.said
        )

    @property
    def finds_grammar_too_large(self) -> bool:
        return not self.is_transient and bool(re.search("grammar is too large|too complex", self.said, re.I))

    @property
    def finds_container_gone(self) -> bool:
        return not self.is_transient and "container" in f"{self.code} {self.said}".lower()

    def __str__(self) -> str:
        label = " ".join(str(word) for word in (self.status, self.type, self.code) if word)
        trace = f" (request-id {self.request_id})" if self.request_id else ""
        return f"The model API answered {label or 'with an error'}: {self.said}{trace}"


@contextmanager
def translated(client: anthropic.Anthropic) -> Iterator[None]:
    """Raises `Refusal` for the API's errors, and `ModelError` for those on the way to it."""
    try:
        yield
    except anthropic.APIStatusError as error:
        refusal, headers = Refusal.of_body(error.body, error.message), error.response.headers
        refusal.status = None if error.status_code == 200 else error.status_code
        refusal.request_id = request_id(headers) or refusal.request_id
        refusal.should_retry = {"true": True, "false": False}.get(headers.get("x-should-retry", ""))
        refusal.retry_after = _retry_after(headers)
        if type(client) is not anthropic.Anthropic:
            refusal.credentials = f"the credentials of the {type(client).__name__} client"
        raise refusal from None
    except (anthropic.APIConnectionError, httpx2.RequestError, anthropic.RetryableError) as error:
        raise ModelError(f"Could not reach the model at {client.base_url.host}: {error}", transient=True) from error
    except anthropic.WorkloadIdentityError as error:
        reason = f"No token for the model API could be had: {error}"
        raise ModelError(reason, "model_auth", transient=(error.status_code or 0) >= 500) from None
    except Exception as error:
        # The SDK wraps a failed import of Google's library in an error of its own.
        if missing := next((cause for cause in (error, error.__cause__) if isinstance(cause, ImportError)), None):
            advice = to_install("vertex" if "Vertex" in type(client).__name__ else "bedrock")
            raise ModelError(f"The {type(client).__name__} client lacks a package: {missing}. {advice}") from None
        if not _is_about_credentials(error):
            raise
        transient = bool(getattr(error, "retryable", False)) or type(error).__name__ == "TransportError"
        reason = f"The {type(client).__name__} client could not sign in: {describe(error)}"
        raise ModelError(reason, "model_auth", transient=transient) from None


def request_id(headers: httpx2.Headers) -> str | None:
    return _text(headers.get("request-id") or headers.get("x-amzn-requestid"))


def traced(error: ModelError, request_id: str | None) -> ModelError:
    if request_id and not error.request_id:
        error.message, error.request_id = f"{error.message} (request-id {request_id})", request_id
    return error


def classify(refusal: Refusal, exchange: Exchange) -> ModelError:
    error = _classified(refusal, exchange)
    error.request_id = refusal.request_id
    return error


def _classified(refusal: Refusal, exchange: Exchange) -> ModelError:
    reason = str(refusal)
    if refusal.is_spend_limit:
        return ModelError(f"{reason} Raise the account's spend limit, then retry the run.", "model_spend_limit")
    if refusal.is_transient:
        return ModelError(reason, transient=True, retry_after=refusal.retry_after)
    if refusal.status in (401, 403) or refusal.type in ("authentication_error", "permission_error"):
        # A 403 with a code of its own is about something other than the key, and its message says what.
        return ModelError(reason if refusal.code else f"{reason} Check {refusal.credentials}.", "model_auth")
    if refusal.status == 413:
        # A gateway's limit can be lower than the API's, and it does not say by how much.
        return exchange.too_large(exchange.size // 4, reason)
    rejected = ModelError(reason, "model_rejected")
    blamed = [] if is_too_long(rejected) else _blamed(refusal, exchange)
    return Unsendable(dict.fromkeys(blamed, reason)) if blamed else rejected


def _blamed(refusal: Refusal, exchange: Exchange) -> list[Place]:
    """The parts that the error lists or names, or else those of the kind it speaks of that were never yet taken."""
    paths = refusal.paths or _PATH.findall(refusal.said)
    if named := [place for path in paths if (place := exchange.place_of(path)) is not None]:
        return named
    files = [item for item in exchange.attachments if "file_id" in item.block["source"]]
    if named := [item.place for item in files if item.block["source"]["file_id"] in refusal.said]:
        return named
    if refusal.code == "file_expired":
        return [item.place for item in files]
    kinds = {"image": r"\bimage", "document": r"\b(pdf|document)"}
    return [
        item.place
        for item in exchange.attachments
        if item.place.message >= exchange.unanswered and re.search(kinds[item.block["type"]], refusal.said, re.I)
    ]


def _is_about_credentials(error: Exception) -> bool:
    """The clouds' libraries are optional, so their errors are known by name."""
    module = type(error).__module__
    return (
        isinstance(error, anthropic.CredentialsError)
        or module in ("botocore.exceptions", "google.auth.exceptions")
        or (isinstance(error, RuntimeError | TypeError) and "Could not resolve" in str(error))
    )


def _retry_after(headers: httpx2.Headers) -> float | None:
    with suppress(KeyError, ValueError):
        return retry_after.seconds(str(float(headers["retry-after-ms"]) / 1000))
    return retry_after.seconds(headers.get("retry-after", ""))


def _table(value: object) -> Block:
    return value if isinstance(value, dict) else {}


def _text(value: object) -> str | None:
    return value if isinstance(value, str) and value else None
