"""The `agentq` command. Commands import what they need when they run, so that `--help` answers at once."""

import sys


def main() -> None:
    from agentq.cli import exits
    from agentq.cli.program import program

    try:
        program(prog_name="agentq")
    except Exception as error:
        sys.exit(exits.report(error))
