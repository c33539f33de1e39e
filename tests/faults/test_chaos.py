from types import SimpleNamespace

import pytest

from tests.faults import chaos_audit, chaos_jobs
from tests.faults.chaos import FAULTS, Chaos


@pytest.mark.timeout(400)
def test_a_short_chaos_run_loses_nothing_and_repeats_nothing_recorded(tmp_path):
    report = Chaos(tmp_path, runs=40, seed=1, lease=2, fresh=False).run()

    assert report.is_sound, str(report)
    assert report.faults.keys() == set(FAULTS)
    assert report.kinds.keys() > {job.kind for job in chaos_jobs.KINDS}
    assert report.model_errors > 0
    assert report.from_archive > 0


@pytest.mark.parametrize(
    ("made", "recorded_in", "expected"),
    [
        pytest.param([("1", 1)], [1], (0, 0), id="once"),
        pytest.param([("1", 1), ("1", 2)], [2], (0, 1), id="again after a crash"),
        pytest.param([("1", 1), ("1", 2)], [1], (1, 0), id="again after it was recorded"),
        pytest.param([("1", 1), ("1", 1)], [1], (1, 0), id="twice in one attempt"),
        pytest.param([("1", 1)], [1, 1], (1, 0), id="recorded twice"),
        pytest.param([("1", 1), ("2", 1)], [1], (1, 0), id="again as another step"),
    ],
)
def test_the_audit_tells_a_repeat_of_recorded_work_from_one_of_unfinished_work(made, recorded_in, expected):
    calls = [{"run": "r", "step": step, "name": "a", "attempt": attempt} for step, attempt in made]
    events = [SimpleNamespace(type="tool_finished", run_id="r", step="1", attempt=number) for number in recorded_in]

    assert chaos_audit.repeats(calls, events) == expected


def test_the_audit_allows_one_more_call_in_an_attempt_for_each_that_failed():
    call = {"run": "r", "step": "1", "name": "a", "attempt": 1}

    assert [chaos_audit.repeats([call] * made, stream("model_finished"), [call])[0] for made in (2, 3)] == [0, 1]


def stream(*types, **fields):
    usual = {"run_id": "r", "step": "1", "attempt": 1, "time": 0, "code": "callback"}
    return [SimpleNamespace(type=type, **usual | fields) for type in types]


def deferred(attempt, token="t"):
    return {"name": "a", "step": "1", "attempt": attempt, "token": token}


WHOLE, WAITS = stream("run_started", "edge_taken", "run_ended"), stream("step_waiting")
END, RETRIED = {"agent": "a", "status": "failed"}, stream("run_ended", "step_retried")
SOUND_AND_NOT = {
    "differs": [("files", {"a": b"1"}, {"a": b"1"}), ("files", {"a": b"1"}, {"a": b"2"})],
    "tree_stream": [(WHOLE, WHOLE), (WHOLE, WHOLE[1:]), (WHOLE, WHOLE[:2]), (WHOLE, WHOLE[:1] + WHOLE)],
    "end_hooks": [
        ([END, END], "failed", {"a"}, RETRIED),
        ([END, END], "failed", {"a"}, WHOLE),
        ([END], "failed", {"a", "b"}, WHOLE),
        ([END], "cancelled", {"a"}, WHOLE),
    ],
    "deferrals": [
        ([deferred(1), deferred(2)], stream("step_waiting", attempt=2)),
        ([deferred(1), deferred(2)], WAITS),
        ([deferred(1), deferred(1)], WAITS),
        ([deferred(1), deferred(2, "other")], []),
    ],
    "pause": [
        (stream("run_paused", "tool_started", "answered", "run_resumed", "tool_started"),),
        (stream("run_paused", "answered", "tool_started", "run_resumed"),),
        (WHOLE,),
    ],
    "steers": [
        (["a", "b"], ["a", "b"], [[], ["a"], ["a", "b"]]),
        (["a", "b"], ["a"], [["a", "b"]]),
        (["a", "b"], ["a", "b"], [["a"]]),
        (["a", "b"], ["a", "b"], [["a", "b"], ["a", "a"]]),
    ],
    "authors": [(["x"], [["y", "x"]]), (["x"], [["y"]]), ([], [["x"]])],
    "archived": [([("failed", 2)], "failed", 2), ([], "failed", 2), ([("failed", 1)], "failed", 2)],
}


@pytest.mark.parametrize("name", SOUND_AND_NOT)
def test_each_check_of_the_audit_passes_its_sound_case_and_fails_the_others(name):
    sound, *others = (list(getattr(chaos_audit, name)(*case)) for case in SOUND_AND_NOT[name])

    assert not sound
    assert all(others)
