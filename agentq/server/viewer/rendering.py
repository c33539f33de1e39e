"""Renders the pages. Everything is escaped, and no template marks anything as safe."""

import json
import unicodedata
from datetime import UTC, datetime
from functools import partial
from typing import Any
from urllib.parse import quote, urlencode

from fastapi import Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse
from jinja2 import Environment, PackageLoader, StrictUndefined

from agentq.core import money
from agentq.llm import transcript
from agentq.server.problems import Problem
from agentq.server.services import services_of
from agentq.store.short_ids import short

_SHOWN_CHARACTERS = 20_000


def page(request: Request, template: str, code: int = 200, /, **values: Any) -> Response:
    given = services_of(request)
    settings, signed_in = given.settings, bool(given.lock.token or given.caller.name)
    shared = {
        "namespace": settings.namespace,
        "url": partial(_url, request.scope.get("root_path", "")),
        "flower": settings.flower_url if given.caller.may("monitor") else None,
        "me": given.caller,
        "may": given.caller.may,
        "signed_in": signed_in,
    }
    html = _templates.get_template(template).render(shared | values)
    return HTMLResponse(html.encode(errors="replace"), code)


def problem_page(request: Request, problem: Problem) -> Response:
    if problem.status == 401:
        path = request.scope["path"].removeprefix(request.scope.get("root_path", ""))
        here = f"{quote(path)}?{request.url.query}".rstrip("?") if request.method == "GET" else "/"
        return page(request, "login.html", 401, next=here, wrong=False)
    return page(request, "problem.html", problem.status, problem=problem, posted=request.method == "POST")


def see(path: str) -> Response:
    """`Prefixed` puts the server's prefix before it."""
    return RedirectResponse(path, 303)


def duration(seconds: float) -> str:
    if seconds < 0.9995:
        return f"{max(seconds, 0) * 1000:.0f} ms"
    if seconds < 59.95:
        return f"{seconds:.1f} s"
    minutes, rest = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    days, hours = divmod(hours, 24)
    return f"{days} d {hours} h" if days else f"{hours} h {minutes} min" if hours else f"{minutes} min {rest} s"


def as_json(value: Any, indent: int | None = 2) -> str:
    return _spelt_out(json.dumps(value, indent=indent, ensure_ascii=False))


def _spelt_out(text: str) -> str:
    """Invisible characters could make a call look like another to whoever approves it."""
    hidden = (letter for letter in set(text) - {"\n"} if unicodedata.category(letter) in ("Cc", "Cf", "Zl", "Zp"))
    return text.translate({ord(letter): json.dumps(letter)[1:-1] for letter in hidden})


def _shown(value: Any) -> str:
    # Piece by piece, since a large value's indented JSON takes many times the value's own memory.
    pieces = [value] if isinstance(value, str) else json.JSONEncoder(indent=2, ensure_ascii=False).iterencode(value)
    kept, length = [], 0
    for piece in pieces:
        kept.append(piece[: _SHOWN_CHARACTERS - length])
        if (length := length + len(piece)) > _SHOWN_CHARACTERS:
            kept.append("\n[The rest is in the export]")
            break
    return "".join(kept) if isinstance(value, str) else _spelt_out("".join(kept))


def _dollars(amount: float | None) -> str:
    return "no price" if amount is None else money.dollars(amount, 4 if 0 < amount < 1 else 2)


def _ago(moment: datetime) -> str:
    seconds = (datetime.now(UTC) - moment).total_seconds()
    for unit, length in (("d", 86400), ("h", 3600), ("min", 60)):
        if seconds >= length:
            return f"{seconds // length:.0f} {unit} ago"
    return "just now"


def _url(prefix: str, path: str, /, **query: Any) -> str:
    return f"{prefix}{path}?{urlencode({name: it for name, it in query.items() if it}, doseq=True)}".rstrip("?")


def _flower_search(run: str, step: str = "") -> str:
    """Flower's address takes no free search, only a `name`, so the search follows one that matches nothing."""
    # A step's own tasks, and those of the steps that it started.
    wanted = f'kwargs:run={run} kwargs:step={step} OR "run={run} step={step}."' if step else run
    return f"/tasks?name={quote(f'{run} OR {wanted}')}"


_templates = Environment(
    loader=PackageLoader(__package__), autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
)
_templates.globals["flower_search"] = _flower_search
_templates.filters.update(
    duration=duration,
    json=as_json,
    shown=_shown,
    dollars=_dollars,
    entries=transcript.entries,
    ago=_ago,
    short=short,
    spelt_out=_spelt_out,
    number="{:,}".format,
    utc=lambda moment: f"{moment:%Y-%m-%d %H:%M:%S} UTC",
)
