"""What an error of Pydantic AI means for the run."""

import re

from pydantic_ai import exceptions as said

from agentq.core import retry_after
from agentq.errors import ModelError, describe
from agentq.llm.chat.translation import Exchange
from agentq.llm.model import is_too_long
from agentq.llm.omissions import Unsendable

_REQUEST_IDS = ("x-request-id", "request-id", "x-amzn-requestid")
_TRANSIENT = (said.ModelRateLimitError, said.ModelUnavailableError, said.ModelServerError, said.ModelConnectionError)
_MEDIA = {"image": r"\bimage", "document": r"\b(pdf|document|file)"}
_SCHEMA = re.compile(r"schema|response_format|output_?config|grammar|structured output|NativeOutput", re.IGNORECASE)
_CREDENTIALS = re.compile(r"api[_ ]key|credential", re.IGNORECASE)
_LONGEST_MESSAGE = 1000


def of_setup(error: Exception, kind: str) -> ModelError:
    """For a client that could not be built."""
    reason = f"ChatModel cannot use the provider {kind!r}. {describe(error)}"
    if isinstance(error, ImportError):
        return ModelError(f"{reason} The extra `models` has OpenAI, Gemini and Bedrock.", "model_rejected")
    if "region" in reason:
        return ModelError(f"{reason} Set AWS_DEFAULT_REGION in the worker's environment.", "model_rejected")
    return ModelError(reason, "model_auth" if _CREDENTIALS.search(reason) else "model_rejected")


def refuses_schema(error: Exception) -> bool:
    is_refusal = isinstance(error, said.UserError) or getattr(error, "status_code", None) in (400, 422)
    return is_refusal and bool(_SCHEMA.search(str(error)))


def classify(error: Exception, exchange: Exchange, has_begun: bool) -> ModelError:
    if isinstance(error, said.ContentFilterError):
        return ModelError(f"The model refused to answer: {error.message}", "model_refused")
    if isinstance(error, said.ModelAPIError):
        classed = _of_api(error, exchange)
        classed.request_id = _request_id(error)
        return classed
    if has_begun or isinstance(error, said.UnexpectedModelBehavior):
        return ModelError(f"The model's reply could not be read: {describe(error)}", transient=True)
    reason = f"The request could not be made: {describe(error)}"
    if _CREDENTIALS.search(reason):
        return ModelError(reason, "model_auth")
    # The library has tried to download a file, or found that its id is not this provider's.
    if referred := {item.place: item.reference for item in exchange.attachments if item.reference}:
        return Unsendable(dict.fromkeys([at for at, name in referred.items() if name in reason] or referred, reason))
    return _rejected(reason, exchange)


def _of_api(error: said.ModelAPIError, exchange: Exchange) -> ModelError:
    status, headers = (error.status_code, error.headers or {}) if isinstance(error, said.ModelHTTPError) else (0, {})
    if isinstance(error, said.ModelConnectionError):
        return ModelError(f"Could not reach the model at {exchange.host}: {error.message}", transient=True)
    label = " ".join({str(word): None for word in (status != 200 and status, error.provider_error_code) if word})
    reason = f"The model API answered {label or 'with an error'}: {_message(error.body) or error.message}"
    reason = reason[:_LONGEST_MESSAGE]
    if id := _request_id(error):
        reason += f" (request-id {id})"
    if status == 402 or isinstance(error, said.ModelQuotaExceededError):
        return ModelError(f"{reason} Raise the account's quota, then retry the run.", "model_spend_limit")
    if isinstance(error, said.ModelContextWindowExceededError):
        return ModelError(f"The prompt is too long. {reason}", "model_rejected")
    if status in (401, 403) or isinstance(error, said.ModelAuthenticationError):
        return ModelError(f"{reason} Check the model's key.", "model_auth")
    is_refused = isinstance(error, said.ModelRequestRejectedError) or (
        400 <= status < 500 and status not in (408, 409, 429)
    )
    if isinstance(error, _TRANSIENT) or not is_refused:
        asked = headers.get("retry-after", "") if error.retry_after is None else f"{error.retry_after:f}"
        return ModelError(reason, transient=True, retry_after=retry_after.seconds(asked))
    if status == 413:
        return ModelError(f"The prompt is too long. {reason}", "model_rejected")
    if status == 404 and exchange.api == "responses":
        reason += " If the server has only Chat Completions, name the model 'openai-chat:NAME'."
    return _rejected(reason, exchange)


def _rejected(reason: str, exchange: Exchange) -> ModelError:
    """It blames the files of the kind that it speaks of: those that were never yet taken, or else all."""
    rejected = ModelError(reason, "model_rejected")
    named = [item.place for item in exchange.attachments if re.search(_MEDIA[item.kind], reason, re.IGNORECASE)]
    if not named or is_too_long(rejected):
        return rejected
    return Unsendable(dict.fromkeys([at for at in named if at.message >= exchange.unanswered] or named, reason))


def _request_id(error: said.ModelAPIError) -> str | None:
    headers = error.headers if isinstance(error, said.ModelHTTPError) else None
    return next(filter(None, map((headers or {}).get, _REQUEST_IDS)), None)


def _message(body: object) -> str:
    """Every provider has the sentence under this name, at the top of the body or one level down."""
    if not isinstance(body, dict):
        return str(body or "")
    fields = {str(name).lower(): value for name, value in body.items()}
    return str(fields.get("message") or _message(fields.get("error")) or body)
