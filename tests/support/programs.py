"""Programs that some tests need and `make test` does not install."""

import os
import shutil

import pytest


def needs(*names):
    """The path of the first that is installed. With none the test skips, or fails in CI."""
    for name in names:
        if found := shutil.which(name):
            return found
    return (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{names[0]} is not on PATH. .ci/run installs it.")
