"""How a transcript words the tools that the provider ran, and the sources that a reply cites."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal

from pydantic_core import to_json

from agentq.llm.messages import Message, Part, ProviderBlock, Text

# What only the provider can read, and what says nothing to a person.
_UNSHOWN = ("type", "encrypted_content", "encrypted_stdout", "retrieved_at", "media_type")


@dataclass(frozen=True)
class Source:
    title: str
    url: str = ""
    quote: str = ""

    @property
    def is_web_page(self) -> bool:
        return self.url.startswith(("http://", "https://"))


@dataclass(frozen=True)
class CitedText:
    """A run of text parts. A number in brackets follows each claim that has a source."""

    text: str
    sources: list[Source]
    type: Literal["cited_text"] = "cited_text"


@dataclass(frozen=True)
class ServerCall:
    name: str
    arguments: object
    type: Literal["server_call"] = "server_call"


@dataclass(frozen=True)
class ServerResult:
    name: str
    text: str
    is_error: bool = False
    sources: list[Source] = field(default_factory=list)
    type: Literal["server_result"] = "server_result"


def entries(message: Message) -> Iterator[Part | CitedText | ServerCall | ServerResult]:
    """The message's parts as a person reads them. The API cuts a reply into a new part at every citation."""
    texts: list[Text] = []
    names: dict[object, str] = {}
    for part in message.parts:
        if isinstance(part, Text):
            texts.append(part)
            continue
        yield from _joined(texts)
        texts = []
        if not (isinstance(part, ProviderBlock) and part.is_server_tool):
            yield part
        elif "tool_use_id" in (block := part.block):
            name = names.get(str(block["tool_use_id"])) or block["type"].removesuffix("_tool_result")
            yield _result(name, block.get("content"), bool(block.get("is_error")))
        else:
            name = ".".join(str(block[word]) for word in ("server_name", "name") if word in block)
            names[str(block.get("id"))] = name
            yield ServerCall(name, block.get("input"))
    yield from _joined(texts)


def _joined(texts: list[Text]) -> Iterator[Text | CitedText]:
    if not any(part.citations for part in texts):
        yield from texts
        return
    numbers: dict[Source, int] = {}
    pieces = []
    for part in texts:
        cited = dict.fromkeys(numbers.setdefault(_source(item), len(numbers) + 1) for item in part.citations or ())
        pieces += [part.text, *(f"[{number}]" for number in cited)]
    yield CitedText("".join(pieces), list(numbers))


def _source(item: dict[str, object]) -> Source:
    url = str(item.get("url") or item.get("source") or "")
    title = str(item.get("title") or item.get("document_title") or url or "A document")
    if page := item.get("start_page_number"):
        title += f", page {page}"
    return Source(title, url, str(item.get("cited_text") or ""))


def _result(name: str, content: object, is_error: bool) -> ServerResult:
    if isinstance(content, list) and all(isinstance(item, dict) and "url" in item for item in content):
        count = f"{len(content)} result{'' if len(content) == 1 else 's'}"
        return ServerResult(name, count, is_error, [_source(item) for item in content])
    if isinstance(content, dict) and "error_code" in content:
        said = (str(content[word]) for word in ("error_code", "error_message") if content.get(word))
        return ServerResult(name, ": ".join(said), is_error=True)
    failed = isinstance(content, dict) and bool(content.get("return_code"))
    return ServerResult(name, "\n".join(_lines(content)) or "(no output)", is_error or failed)


def _lines(value: object, label: str = "") -> Iterator[str]:
    if isinstance(value, dict):
        hidden = (*_UNSHOWN, "data") if value.get("type") == "base64" else _UNSHOWN
        for name, inner in value.items():
            if name not in hidden and not (name == "return_code" and not inner):
                yield from _lines(inner, "" if name in ("text", "stdout", "content", "data") else f"{name}: ")
    elif isinstance(value, list):
        for inner in value:
            yield from _lines(inner, label)
    elif value is not None and value != "":
        yield label + (value.rstrip("\n") if isinstance(value, str) else to_json(value).decode())
