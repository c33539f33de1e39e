"""The Lua against its stubs and the schema. What the scripts do is in test_transitions.py."""

import inspect
import re

import pytest

from agentq.store import calling, schema, scripts
from agentq.store.bundling import LUA, program

FILES = {
    f"{folder}/{file.name.removesuffix('.lua')}": re.sub(r"--.*", "", file.read_text())
    for folder in ("lib", "transitions", "queries")
    for file in (LUA / folder).iterdir()
}
SCRIPTS = sorted(name for name in FILES if not name.startswith("lib/"))
ALL = "".join(FILES.values())
# The scripts name a variable for what it is.
RECORDS = {
    "run|top|known|payer|parent_run|child_run": schema.RunRecord,
    "step|root|parent|child|previous|rival": schema.StepRecord,
    "presence": schema.Presence,
    "mark": schema.LaneMark,
    "bill": schema.Bill,
    "walk": schema.Walk,
    "map": schema.MapState,
}


def test_every_script_has_a_stub_and_every_stub_a_script():
    stubs = [name for name, value in vars(scripts).items() if hasattr(value, "__wrapped__")]
    stubs += ["carry_on", "stage"]

    assert sorted(stubs) == sorted(name.partition("/")[2] for name in SCRIPTS)


@pytest.mark.parametrize("name", SCRIPTS)
def test_a_stub_has_its_scripts_parameters_and_every_word_that_it_answers(name):
    folder, _, function = name.partition("/")
    reply = calling.prepare(folder, inspect.unwrap(getattr(scripts, function, None) or getattr(calling, function)))
    words = re.findall(r'(?:^ +return|outcome =|state =) "(\w+)"', FILES[name], re.MULTILINE)

    assert [word for word in words if f"'{word}'" not in str(reply.model_json_schema())] == []


def test_a_stub_whose_parameters_differ_from_its_scripts_is_refused():
    def cancel(store, *, run_ids: list[str]) -> bool: ...

    with pytest.raises(TypeError, match=r"cancel.lua takes \['run_ids', 'reason'"):
        calling.prepare("transitions", cancel)


@pytest.mark.parametrize("variables", RECORDS)
def test_the_scripts_use_no_field_that_the_schema_lacks(variables):
    used = set(re.findall(rf"(?<![.\w])(?:{variables})\.(\w+)", ALL))

    assert used
    assert used <= RECORDS[variables].model_fields.keys()


def test_the_scripts_take_every_hash_field_from_the_schema():
    assert re.findall(r'redis\.call\("H\w+", [^,\n]+, "[^"]*"', ALL) == []
    assert re.findall(r'records\.(?:get|put)\(\w+, "[^"]*"', ALL) == []


@pytest.mark.parametrize("module", sorted(name.removeprefix("lib/") for name in FILES if name.startswith("lib/")))
def test_what_is_called_in_a_module_is_defined_there(module):
    """The linter finds an undefined variable, but not an undefined member."""
    users = "".join(text for text in FILES.values() if f'local {module} = require("{module}")' in text)
    called = set(re.findall(rf"(?<![.\w]){module}\.(\w+)\(", users + FILES[f"lib/{module}"]))

    assert called == set(re.findall(rf"^function {module}\.(\w+)", FILES[f"lib/{module}"], re.MULTILINE))


@pytest.mark.parametrize("name", sorted(FILES))
def test_a_required_module_is_named_only_with_a_member(name):
    """The program finds a module by that form, so any other would be an undefined variable."""
    modules = re.findall(r"^local (\w+) = require", FILES[name], re.MULTILINE)
    code = re.sub(r'^local \w+ = require.*|"[^"\n]*"', "", FILES[name], flags=re.MULTILINE)

    assert [module for module in modules if re.search(rf"(?<![.\w]){module}\b(?!\.\w| =)", code)] == []


def test_redis_compiles_the_program(fleet):
    assert fleet.store.redis.script_load(program().source) == program().sha
