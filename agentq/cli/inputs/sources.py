"""Gets an input's text, and tells a file's name from a prompt."""

import os
import re
import sys
from dataclasses import dataclass
from pathlib import Path

from agentq.cli import terminal
from agentq.cli.exits import Stop
from agentq.cli.inputs.items import Hints, Schema, fits
from agentq.cli.options import Format
from agentq.core import textfile
from agentq.errors import InvalidInput
from agentq.llm import media

_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods", ".numbers")
# None leaves it to the contents.
_SUFFIXES = {
    ".json": Format.JSON, ".jsonl": Format.JSONL, ".ndjson": Format.JSONL, ".csv": Format.CSV, ".tsv": Format.CSV,
    ".txt": None, ".md": None, **dict.fromkeys(_WORKBOOKS),
}  # fmt: skip
_ZIP_OR_OLE = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_EXPORT = 'Export the sheet as CSV (in Excel, Save As "CSV UTF-8"), and give that file.'
_AS_TEXT = "To send the name itself, add --format text."
_NOT_TEXT = "Unpack or convert it. From Python, a PDF or a picture can be sent as a Document or an Image."
_NAME_ENCODING = "Or name its encoding: Excel's plain CSV in a Western language needs --encoding windows-1252."


@dataclass(frozen=True)
class Source:
    name: str
    text: str
    format: Format | None = None
    """What the file's name says."""
    is_typed: bool = False
    """Whether the text is the argument itself."""


def find(argument: str | None, files: list[str], schema: Schema, hints: Hints) -> Source:
    given = files if argument is None else [argument, *files]
    if len(given) > 1:
        raise Stop("Give the input once: as the argument, or with one --file. To join files, pipe `cat` into this.")
    if given == [""]:
        raise Stop("The input is empty.")
    if given in ([], ["-"]):
        if sys.stdin is None or (sys.stdin.isatty() and not given):
            raise Stop("Give an input: as the argument, with --file, or on stdin.")
        return Source("stdin", _decoded(sys.stdin.buffer.read(), "stdin", hints.encoding))
    if argument is None:
        return _file(files[0], hints.encoding)
    if _is_to_be_read(argument, schema, hints):
        return _file(argument, hints.encoding, f" {_AS_TEXT}" * fits(argument, schema))
    if re.search("[\udc80-\udcff]", argument):  # How Python keeps the bytes that it could not decode.
        raise Stop("The input is not UTF-8 text. Convert it, for example with iconv.")
    return Source("The input", argument, is_typed=True)


def _is_to_be_read(argument: str, schema: Schema, hints: Hints) -> bool:
    """A file's name, even a mistyped one, must not go to the model as a prompt, but a sentence may end in one."""
    if hints.format is Format.TEXT or re.match(r"\w+://", argument):
        return False
    suffix, is_word = Path(argument).suffix.lower(), len(argument.split()) == 1
    # A shell's <(command) is a pipe with a name.
    exists = os.path.exists(argument) and not os.path.isdir(argument)
    if str((schema or {}).get("format")).endswith("path") and not hints.batch:
        return _SUFFIXES.get(suffix) in (Format.JSON, Format.JSONL)
    if suffix in _SUFFIXES:
        return exists or is_word or (bool(hints.batch) and "\n" not in argument)
    if hints.batch or hints.format:
        return os.path.exists(argument) or (is_word and bool(re.fullmatch(r"\.[a-z]+", suffix)))
    if exists and (suffix or os.sep in argument):
        if fits(argument, schema):
            raise Stop(f"{argument} is a file. To send its contents, put --file before it. {_AS_TEXT}")
        return True
    if exists:
        terminal.note(f"The input is {argument!r} itself. To send the file of that name, put --file before it.")
    return False


def _file(path: str, encoding: str | None, advice: str = "") -> Source:
    try:
        data = Path(path).read_bytes()
    except OSError as error:
        raise Stop(f"{path} cannot be read: {error.strerror}. Check the path.{advice}") from None
    if (suffix := Path(path).suffix.lower()) in _WORKBOOKS:
        raise Stop(f"{path} is a workbook. {_EXPORT}")
    return Source(path, _decoded(data, path, encoding), _SUFFIXES.get(suffix))


def _decoded(data: bytes, name: str, encoding: str | None) -> str:
    if data.startswith(_ZIP_OR_OLE):
        raise Stop(f"{name} is not text, but a workbook, a document or an archive. {_EXPORT}")
    if kind := media.binary_type(data):
        raise Stop(f"{name} is {kind}, and an input is text. {_NOT_TEXT}")
    try:
        return textfile.decode(data, name, encoding, _NAME_ENCODING)
    except InvalidInput as error:
        raise Stop(str(error)) from None
