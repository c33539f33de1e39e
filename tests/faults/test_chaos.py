from types import SimpleNamespace

import pytest

from tests.faults import chaos_audit
from tests.faults.chaos import FAULTS, Chaos


@pytest.mark.timeout(400)
def test_a_short_chaos_run_loses_nothing_and_repeats_nothing_recorded(tmp_path):
    report = Chaos(tmp_path, runs=40, seed=1, lease=2).run()

    assert report.is_sound, str(report)
    assert report.faults.keys() == set(FAULTS)
    assert report.model_errors > 0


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
