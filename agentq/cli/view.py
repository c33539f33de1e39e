"""Shows a run's steps: live on a terminal, and as plain lines anywhere else."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Self, TextIO

from rich.console import Console, Group
from rich.live import Live
from rich.table import Table
from rich.text import Text

from agentq.cli import exits, phrases, terminal
from agentq.cli.timeline import Row, Timeline
from agentq.client.views import RunInfo
from agentq.events import Event

_SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"
_MARKS = {"done": ("✓", "green"), "failed": ("✗", "red"), "lost": ("✗", "red"), "waiting": ("…", "yellow")}
_WORKER_COLOURS = ("cyan", "magenta", "blue", "green", "yellow")
_PREVIEW_LINES = 3


class View:
    def __init__(self, stream: TextIO, quiet: bool = False) -> None:
        self.timeline = Timeline()
        self._console = Console(file=stream, quiet=quiet, markup=False, highlight=False, emoji=False)
        self._colours: dict[str, str] = {}
        self._summary = ""
        self._changing = threading.Lock()
        self._live: Live | None = None
        if not quiet and stream.isatty() and self._console.is_interactive and "utf" in self._console.encoding:
            self._live = self._display()

    def __enter__(self) -> Self:
        exits.unwind_on_signals()
        if self._live:
            self._live.start()
        return self

    def __exit__(self, *unused: object) -> None:
        if self._live:
            self._live.stop()
            self._live = None
            self._console.print(self._table(self.timeline.rows))
        if self._summary:
            self.say(self._summary, "dim")

    def add(self, event: Event) -> None:
        with self._changing:
            ended = self.timeline.add(event)
        for row in () if self._live else ended:
            took = terminal.duration((row.ended or row.began) - row.began)
            label = f"{'  ' * row.is_tool}{row.name} {row.arguments}"
            self.say(f"{row.state:6}  {label:44}  {row.worker:14}{took:>8}  {row.remark}".rstrip())

    def mark_killed(self, worker: str) -> None:
        """The run itself learns of it only when the leases have run out."""
        with self._changing:
            for row in self.timeline.rows:
                if row.worker == worker and row.state == "running":
                    row.state, row.remark = "lost", "killed"

    def say(self, text: str, style: str = "") -> None:
        """A line that stays, above the live part."""
        printable = terminal.clean(text).encode(self._console.encoding, "backslashreplace")
        self._console.print(Text(printable.decode(self._console.encoding), style), soft_wrap=True)

    def conclude(self, run: RunInfo) -> None:
        took = (run.ended_at - run.started_at).total_seconds() if run.ended_at and run.started_at else 0
        self._summary = f"{run.status.capitalize()} in {terminal.duration(took)}: {phrases.spending(run)}"

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Frees the terminal for a prompt."""
        if self._live:
            self._live.stop()
        yield
        if self._live:
            # A display that was started again would erase as many lines as it had before.
            self._live = self._display()
            self._live.start()

    def _display(self) -> Live:
        return Live(console=self._console, get_renderable=self._frame, refresh_per_second=12, transient=True)

    def _frame(self) -> Group:
        with self._changing:
            timeline, room = self.timeline, max(self._console.height - _PREVIEW_LINES - 4, 3)
            calls = terminal.counted(timeline.model_calls, "model call")
            elapsed = terminal.duration(time.time() - timeline.rows[0].began) if timeline.rows else "Starting"
            earlier = f", {len(timeline.rows) - room:,} earlier steps" if len(timeline.rows) > room else ""
            footer = Text(f"{elapsed}: {calls}, {timeline.tokens:,} tokens{earlier}", "dim")
            reply = terminal.clean(str(timeline.reply)[-2000:]).strip().split("\n")[-_PREVIEW_LINES:]
            preview = [Text(f"│ {line[-self._console.width + 2 :]}", "italic dim", no_wrap=True) for line in reply]
            return Group(self._table(timeline.rows[-room:]), footer, *(preview if any(reply) else ()))

    def _table(self, rows: list[Row]) -> Table:
        now, total = time.time(), min(self._console.width, 130)
        first = min((row.began for row in rows), default=now)
        span = max([*((row.ended or now) - first for row in rows), 0.001])
        workers = max([8, *(min(len(row.worker), total // 4) for row in rows)])
        bars = (total - 50) // 2 if total >= 66 else 0
        labels = max(total - workers - bars - 13, 10)
        table = Table.grid(padding=(0, 1))
        for width in (1, labels, workers, 7, bars or 1):
            table.add_column(width=width, no_wrap=True, overflow="ellipsis")
        for row in rows:
            colour = self._colour(row.worker)
            mark, tone = _MARKS.get(row.state, (_SPINNER[int(now * 12) % len(_SPINNER)], colour))
            label = _label(row, labels, "red" if tone == "red" else "yellow")
            seconds = (row.ended or now) - row.began
            start = min(int((row.began - first) / span * bars), bars - 1)
            length = min(max(round(seconds / span * bars), 1), bars - start) if bars else 0
            stroke = "━" if row.state in ("running", "done", "failed") else "╌"
            bar = Text(" " * start + stroke * length, colour if row.state in ("running", "done") else tone)
            table.add_row(
                Text(mark, tone), label, Text(row.worker, colour), Text(f"{terminal.duration(seconds):>7}"), bar
            )
        return table

    def _colour(self, worker: str) -> str:
        unused = _WORKER_COLOURS[len(self._colours) % len(_WORKER_COLOURS)]
        return self._colours.setdefault(worker, unused) if worker else "dim"


def _label(row: Row, width: int, remark_style: str) -> Text:
    """Where room is short, the arguments give way to the remark."""
    name = Text(f"  {row.name}") if row.is_tool else Text(row.name, "bold")
    remark = Text(f"  {row.remark}" if row.remark else "", remark_style)
    arguments = Text(f" {row.arguments}" if row.arguments else "", "dim")
    arguments.truncate(max(width - name.cell_len - remark.cell_len, 2), overflow="ellipsis")
    return Text.assemble(name, arguments, remark)
