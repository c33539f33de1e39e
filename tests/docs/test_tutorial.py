"""Follows the tutorial as its reader does: its files are saved, its commands run, and they print what it shows."""

import re
import shlex

import httpx2

from agentq.core.network import free_port
from tests.cli.commands import Command
from tests.docs.pages import TUTORIAL, fences
from tests.support.waiting import until


def shows(output, shown):
    """An ellipsis stands for whatever differs from one run to the next."""
    patterns = [".*".join(map(re.escape, re.split(" ?… ?", line))) for line in shown.splitlines()]
    return all(re.search(f"^{pattern}", output, re.MULTILINE) for pattern in patterns)


def test_the_tutorial_goes_as_it_says(agentq, tmp_path):
    steps = []
    for language, text in fences(TUTORIAL):
        if language == "python":
            (tmp_path / text.splitlines()[0].removeprefix("# ")).write_text(text)
        elif language == "sh":
            steps.append([text, ""])
        else:
            steps[-1][1] = text
    _install, run, test, dev, submit, running, kill, taken_over, waiting, result, serve = steps

    def in_a_shell(line):
        with Command(tmp_path, line, program=("sh", "-ec")) as command:
            assert command.wait() == 0
        return command.out + command.err

    def typed(line):
        return agentq(*shlex.split(line)[1:])

    def once_it_shows(line, shown):
        def shown_now():
            output = typed(line.replace("$RUN", run_id)).out
            return shows(output, shown) and output

        return until(shown_now, f"`{line.strip()}` showing {shown!r}")

    ran = typed(run[0])
    assert shows(ran.err + ran.out, run[1])
    assert shows(in_a_shell(test[0]), test[1])

    with Command(tmp_path, *shlex.split(dev[0])[1:], "--no-flower", AGENTQ_LEASE_SECONDS="2") as workers:
        workers.expect("Ready.")
        assert shows(workers.out, dev[1])
        run_id = typed(re.fullmatch(r"RUN=\$\((.*)\)\n", submit[0])[1]).out.strip()
        once_it_shows(*running)
        until(lambda: any(file.read_text() for file in tmp_path.glob("worker.pid")), "the tool noting its process")
        in_a_shell(kill[0])
        once_it_shows(*taken_over)
        approve = re.search("agentq approve .*", once_it_shows(*waiting))[0]
        assert typed(approve).code == 0
        once_it_shows(*result)

        port = free_port()
        with Command(tmp_path, *shlex.split(serve[0])[1:], "--port", port) as server:
            server.expect(f"127.0.0.1:{port}")
            page = httpx2.get(f"http://127.0.0.1:{port}/runs/{run_id}").text
        assert "inspect_parcel" in page and "attempt 2" in page

    until(lambda: not workers.processes(), "the workers and Redis being gone")


def test_output_that_differs_is_not_what_the_page_shows():
    assert shows("a  1 x\nb", "a … x\nb")
    assert not shows("a  1 y\nb", "a … x\nb")
