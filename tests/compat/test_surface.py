from pathlib import Path

import pytest

from tests.compat.surface import surface


def test_the_exports_commands_routes_and_settings_are_the_pinned_ones():
    """To add to them, write the output of `python -m tests.compat.surface` to surface.txt. Nothing may be lost."""
    assert surface() == Path(__file__).with_name("surface.txt").read_text().splitlines()


def parsed(lines):
    entries = (line.removesuffix(")").partition("(") for line in lines)
    return {name: arguments.split(", ") if arguments else [] for name, _, arguments in entries}


@pytest.mark.parametrize("release", ["0.1", "0.2"])
def test_all_that_a_release_had_is_still_there_and_needs_no_new_argument(release):
    """A release's file never changes, so making surface.txt again cannot drop a promise."""
    released = parsed(Path(__file__).with_name(f"surface-{release}.txt").read_text().splitlines())
    now = parsed(surface())

    assert released.keys() - now.keys() == set()
    for name, arguments in released.items():
        assert [argument for argument in now[name] if argument in arguments] == arguments, name
        if any(argument.endswith("=") for argument in arguments):
            assert [new for new in now[name] if new not in arguments and not new.endswith("=")] == [], name
