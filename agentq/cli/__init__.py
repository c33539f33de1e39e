"""The `agentq` command. Commands import what they need when they run, so that `--help` answers at once."""

import gc
import sys


def main() -> None:
    # Imports make many objects and little garbage, so collecting at the default pace only slows the start.
    gc.set_threshold(20_000)
    from agentq.cli import exits
    from agentq.cli.program import program

    try:
        program(prog_name="agentq")
    except Exception as error:
        sys.exit(exits.report(error))
