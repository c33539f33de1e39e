from pathlib import Path

from tests.compat.surface import surface


def test_the_exports_commands_routes_and_settings_are_the_pinned_ones():
    """To add to them, write the output of `python -m tests.compat.surface` to surface.txt. Nothing may be lost."""
    assert surface() == Path(__file__).with_name("surface.txt").read_text().splitlines()
