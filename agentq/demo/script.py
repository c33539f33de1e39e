"""The demo's scripted model. It follows a fixed plan, and writes its report from what the tools returned."""

from pathlib import PurePosixPath
from typing import TypeVar

from pydantic import BaseModel

from agentq import ModelRequest
from agentq.demo.tree import MOST_FILES, Excerpt, Listing, Matches, Size
from agentq.testing import call

T = TypeVar("T", bound=BaseModel)

_FOLDERS = 24
_ROWS = 5


def answer(request: ModelRequest) -> object:
    listings, sizes = _results(request, "list_folder", Listing), _results(request, "measure", Size)
    match sum(message.role == "tool" for message in request.messages):
        case 0:
            return ["First, the layout.", call("list_folder", path=".")]
        case 1 if listings:
            paths = [".", *listings[0].folders[:_FOLDERS]]
            return ["Now the size of each part.", *(call("measure", path=path) for path in paths)]
        case 2 if sizes and sizes[0].largest:
            reads = [call("read_file", path=path) for path in sizes[0].largest]
            stems = dict.fromkeys(PurePosixPath(path).stem for path in sizes[0].largest)
            return ["The largest files, and what names them.", *reads, *(call("search", text=stem) for stem in stems)]
    if errors := [result.text for message in request.messages for result in message.tool_results if result.is_error]:
        return "\n".join(["The survey could not be finished.", *errors])
    return _report(listings[0], sizes, _results(request, "read_file", Excerpt), _results(request, "search", Matches))


def _report(listing: Listing, sizes: list[Size], excerpts: list[Excerpt], matches: list[Matches]) -> str:
    whole, *parts = sizes
    if not whole.text_files:
        return "The tree holds no text files."
    types = ", ".join(f"{name} {lines:,}" for name, lines in whole.lines_by_type.items())
    report = [f"{_count(whole.text_files, 'text file')}, {_count(whole.lines, 'line')} ({types})."]
    if not whole.complete:
        report.append(f"That counts only the first {MOST_FILES:,} files.")
    if parts := sorted(parts, key=lambda size: -size.lines)[:_ROWS]:
        some = f" (of the first {_FOLDERS})" if len(listing.folders) > _FOLDERS or listing.left_out else ""
        width = max(len(size.path) for size in parts)
        report += ["", f"Largest folders{some}"]
        report += [
            f"  {s.path:{width}}  {_count(s.lines, 'line'):>13} in {_count(s.text_files, 'file')}" for s in parts
        ]
    mentions = {match.text: match.files for match in matches}
    report += ["", "Largest files"]
    for excerpt in excerpts:
        stem = PurePosixPath(excerpt.path).stem
        size, named = _count(excerpt.total_lines, "line"), _count(mentions[stem], "file")
        report.append(f"  {excerpt.path}: {size}; {stem!r} appears in {named}")
        if opening := next((line.strip() for line in excerpt.text.split("\n") if line.strip()), ""):
            report.append(f"    {opening[:72]}{'...' * (len(opening) > 72)}")
    return "\n".join(report)


def _results(request: ModelRequest, tool: str, kind: type[T]) -> list[T]:
    results = (result for message in request.messages for result in message.tool_results)
    return [kind.model_validate_json(result.text) for result in results if result.name == tool and not result.is_error]


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
