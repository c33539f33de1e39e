"""Makes one Lua script of a file in `lua/` and the modules that it requires, since Redis has no `require`.

Redis runs a script from its top at every call, so each function and table in it is made anew each time. A script
therefore gets only the functions that it can reach, and names and numbers are written in where they are used.
"""

import json
import re
from dataclasses import dataclass
from functools import cache
from hashlib import sha1
from importlib.resources import files

from agentq.store import schema

LUA = files(__package__) / "lua"

# These rely on the layout that StyLua gives the files.
_REQUIRE = re.compile(r'^local (\w+) = require\("\1"\)\n', re.MULTILINE)
_FUNCTION = re.compile(r"^(?:local )?function ([\w.]+)\(.*?^end\n", re.MULTILINE | re.DOTALL)
_PARAMETERS = re.compile(r"^return function\((.*?)\)", re.MULTILINE | re.DOTALL)
_COMMENT = re.compile(r"(?:^| )-- .*", re.MULTILINE)
_NAME = re.compile(r"\w+(?:\.\w+)?")
_NUMBER = re.compile(r"^local ([A-Z_]+) = (\d+)$", re.MULTILINE)
_CONSTANT = re.compile(r"\bschema\.([A-Z][A-Z_0-9]*)")
_TEMPLATE_CALL = re.compile(r"\b(?:schema\.)?(key|field|limit|index)\.(\w+)\(")
_PUNCTUATION = re.compile(r'"[^"]*"|[(),]')
_TEMPLATES = {"key": schema.KEYS, "field": schema.FIELDS, "limit": schema.LIMITS, "index": schema.INDEXES}

# Many calls use nothing of these modules, so each is run only when one of its members is first read.
# No other module may assign to a member of theirs.
_LAZY = {
    *("archiving", "batches", "spending"),
    *("clock", "files", "formats", "gates", "lines", "turns", "waits", "wait_index"),
    *(
        "billing",
        "child_runs",
        "end_hooks",
        "fan_outs",
        "notices",
        "rates",
        "receivers",
        "retention",
        "runs",
        "threads",
        "thread_list",
        "trees",
    ),
}

_START = """
local namespace, schema = ARGV[1], {}
local NOT_LOADED = {
  __index = function(stand_in, name) return setmetatable(stand_in, {__index = stand_in[1]()})[name] end,
}
"""
# ARGV has the namespace, the arguments as JSON, and then each long text after its digest, so that none is decoded.
_MAIN = """
local arguments = cjson.decode(ARGV[2])
arguments.texts = {}
for place = 3, #ARGV, 2 do arguments.texts[ARGV[place]] = ARGV[place + 1] end
return cjson.encode(%s(script, %s))
"""


@dataclass(frozen=True)
class Bundle:
    source: str
    sha: str
    parameters: list[str]


@dataclass(frozen=True)
class _Module:
    name: str
    text: str
    requires: list[str]
    uses: dict[str, set[str]]
    """The names in each of its functions and, under its own name, in the rest of it. See `_full_name`."""


def bundle(folder: str, name: str) -> Bundle:
    script = _read(folder, name, "script")
    modules: dict[str, _Module] = {}
    _gather(script.requires, modules)
    # A script that touches no record and no limit leaves nothing to be saved or sent, so it is spared that work.
    runner = "transition" if folder == "transitions" and modules.keys() & {"records", "limits"} else "query"
    _gather([runner], modules)
    parts = [*modules.values(), script]
    reached = _reach(parts)
    parameters = re.findall(r"\w+", _PARAMETERS.findall(script.text)[0])
    source = "".join(
        [
            _START,
            *(_define(part.name, _trim(part, reached)) for part in parts),
            _MAIN % (runner, ", ".join(f"arguments.{parameter}" for parameter in parameters)),
        ]
    )
    source = _CONSTANT.sub(lambda found: _constant(getattr(schema, found[1])), source)
    return Bundle(source, sha1(source.encode(), usedforsecurity=False).hexdigest(), parameters)


@cache
def _read(folder: str, file: str, name: str) -> _Module:
    written = _COMMENT.sub("", (LUA / folder / f"{file}.lua").read_text())
    text = _fill_in_templates(_fill_in_numbers(_REQUIRE.sub("", written)))
    pieces = {_full_name(name, found[1]): found[0] for found in _FUNCTION.finditer(text)}
    pieces[name] = _FUNCTION.sub("", text)
    uses = {piece: {_full_name(name, used) for used in _NAME.findall(code)} for piece, code in pieces.items()}
    return _Module(name, text, _REQUIRE.findall(written), uses)


def _full_name(module: str, name: str) -> str:
    """Tells the local functions of different modules apart."""
    return name if "." in name else f"{module}:{name}"


def _gather(names: list[str], modules: dict[str, _Module]) -> None:
    """Adds each module after those that it requires."""
    for name in names:
        if name != "schema" and name not in modules:
            module = _read("lib", name, name)
            _gather(module.requires, modules)
            modules[name] = module


def _reach(modules: list[_Module]) -> set[str]:
    """The functions that the modules' top levels name, and those that these name in turn."""
    uses = {piece: names for module in modules for piece, names in module.uses.items()}
    reached: set[str] = set()
    found = {module.name for module in modules}
    while found:
        reached |= found
        found = {name for piece in found for name in uses[piece] if name in uses} - reached
    return reached


def _trim(module: _Module, reached: set[str]) -> str:
    """Leaves out the other functions. The module's table is made with room for the rest, so that it never grows."""
    text = _FUNCTION.sub(lambda found: found[0] if _full_name(module.name, found[1]) in reached else "", module.text)
    members = "".join(f"{name} = nil, " for name in re.findall(rf"\nfunction {module.name}\.(\w+)", text))
    opening = f"local {module.name} = {{"
    return text.replace(opening, opening + members, 1)


def _define(name: str, text: str) -> str:
    if name in _LAZY:
        return f"local {name} = setmetatable({{function()\n{text}end}}, NOT_LOADED)\n"
    body, _, result = text.rpartition("\nreturn ")
    return f"local {name} do\n{body.replace(f'local {name} =', f'{name} =', 1)}\n{name} = {result}end\n"


def _fill_in_numbers(text: str) -> str:
    """A number that has a name would be one more variable for each function that uses it to capture."""
    for name, number in _NUMBER.findall(text):
        text = re.sub(rf"(?<![.\w]){name}\b(?! = )", number, text)
    return _NUMBER.sub("", text)


def _fill_in_templates(text: str) -> str:
    """Turns `key.run(id)` into the concatenation that it stands for. A name that the schema lacks is an error."""
    # From the end, so that a call's arguments are done before it.
    for call in reversed(list(_TEMPLATE_CALL.finditer(text))):
        table, name = call.groups()
        arguments, end = _arguments(text, call.end())
        start = 'namespace .. ":' if table == "key" else '"'
        filled = _TEMPLATES[table][name] % tuple(map(_inside_string, arguments))
        text = f'{text[: call.start()]}({start}{filled}"){text[end:]}'.replace(' .. "")', ")")
    return text


def _arguments(text: str, start: int) -> tuple[list[str], int]:
    """The arguments of the call whose bracket opens just before `start`, and where the call ends."""
    arguments, depth = [], 1
    for mark in _PUNCTUATION.finditer(text, start):
        depth += {"(": 1, ")": -1}.get(mark[0], 0)
        if depth == 0 or (depth == 1 and mark[0] == ","):
            arguments.append(text[start : mark.start()].strip())
            start = mark.end()
        if depth == 0:
            break
    return [argument for argument in arguments if argument], start


def _inside_string(argument: str) -> str:
    return argument[1:-1] if re.fullmatch(r'"\w+"', argument) else f'" .. ({argument}) .. "'


def _constant(value: object) -> str:
    if isinstance(value, tuple):
        return "{" + ", ".join(map(_constant, value)) + "}"
    # Lua writes a control character by its decimal number.
    return re.sub(r"\\u(\w{4})", lambda escape: f"\\{int(escape[1], 16):03d}", json.dumps(value))
