"""What the command tells the demo's workers, through a file in their folder."""

from pathlib import Path

from pydantic import BaseModel

PLAN_FILE = "plan.json"
# While this file exists, `read_file` waits, so that a worker is sure to be killed in the middle of a call.
GATE_FILE = "gate"


class Plan(BaseModel):
    root: Path
    model: str
    pause: float
    """Seconds added to each tool call, so that a person can follow."""
