"""This module does not postpone its annotations, so from Python 3.14 they are evaluated when they are read."""

import sys

import pytest

from agentq import tool
from agentq.testing import call
from tests.tools.calling import texts_of

pytestmark = pytest.mark.skipif(sys.version_info < (3, 14), reason="Annotations are evaluated at definition.")


def test_a_callback_may_name_types_that_are_not_loaded(start):
    def is_large(arguments: Unloaded) -> Unloaded:  # noqa: F821
        return False

    @tool(approval=is_large)
    def pay(cents: int) -> str:
        return "Paid."

    assert texts_of(start, [pay], call(pay, cents=1)) == ["Paid."]


def test_a_tool_may_name_types_that_are_not_loaded_where_the_model_needs_none():
    @tool
    def pay(ctx: ToolContext, cents: int) -> Unloaded:  # noqa: F821
        return "Paid."

    assert pay.schema["required"] == ["cents"]
