from agentq.operations import doctor
from tests.compat.test_roll_out import old  # noqa: F401
from tests.support.waiting import until


def test_the_doctor_names_old_workers_and_the_runs_that_they_cannot_finish(fleet, old):  # noqa: F811
    def found():
        return [finding for finding in doctor.examine(fleet.store.settings) if finding.name == "old workers"]

    (new,) = fleet.start("tests.compat.crowd")
    plain, paused = (fleet.client.submit("echo", 1, start_at=3600) for _ in range(2))
    assert found() == []

    (earlier,) = fleet.start("crowd", environment=old)
    (finding,) = found()
    assert (finding.level, finding.detail) == ("warning", f"1 of 2 are of an earlier version, such as {earlier.name}.")

    paused.pause()
    (finding,) = found()
    assert finding.level == "warning"
    assert finding.detail.endswith(f"Unfinished runs in format 2, which they leave alone: 1, such as {paused.id}.")

    new.kill()
    until(lambda: [finding.level for finding in found()] == ["error"])
    paused.cancel()
    until(lambda: [finding.level for finding in found()] == ["warning"])
    plain.cancel()
