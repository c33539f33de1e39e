from datetime import timedelta

import pytest

from agentq import Agent, App, ConfigError


@pytest.mark.parametrize(
    ("option", "value"),
    [
        ("max_steps", "50"),
        ("max_steps", 1.5),
        ("max_steps", 0),
        ("max_tokens", float("inf")),
        ("max_tokens", timedelta(minutes=1)),
        ("retention", "7d"),
        ("retention", float("nan")),
        ("interrupt_timeout", timedelta(0)),
        ("description", ["Sells."]),
    ],
)
def test_an_option_that_a_worker_could_not_use_is_refused_where_it_is_written(option, value):
    with pytest.raises(ConfigError, match=f"'a' has {option}="):
        Agent("a", **{option: value})


def test_an_option_that_is_none_has_its_default():
    unset = dict.fromkeys(("description", "tools", "max_steps", "max_tokens", "interrupt_before", "interrupt_after"))
    assert App(Agent("a", **unset)).runtime.listing("a") == App(Agent("a")).runtime.listing("a")
