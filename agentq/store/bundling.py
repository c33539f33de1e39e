"""Makes one Lua program of all the files in `lua/`, since Redis has no `require`. A call names the script to run.

Redis runs a program from its top at every call, so each function and table in it is made anew each time. A module is
therefore run only when it is first used, and names and numbers are written in where they are used. One program is
also quicker than one for each script, whose many copies of the modules would crowd the CPU's cache.
"""

import json
import re
from collections import Counter
from dataclasses import dataclass
from functools import cache
from hashlib import sha1
from importlib.resources import files

from agentq.store import schema

LUA = files(__package__) / "lua"

# These rely on the layout that StyLua gives the files.
_REQUIRE = re.compile(r'^local (\w+) = require\("\1"\)\n', re.MULTILINE)
_PARAMETERS = re.compile(r"^return function\((.*?)\)", re.MULTILINE | re.DOTALL)
_COMMENT = re.compile(r"(?:^| )-- .*", re.MULTILINE)
_STRING = r"\"[^\"\n]*\"|'[^'\n]*'"
_NUMBER = re.compile(r"^local ([A-Z_]+) = (\d+)$", re.MULTILINE)
_CONSTANT = re.compile(r"\bschema\.([A-Z][A-Z_0-9]*)")
_TEMPLATE_CALL = re.compile(r"\b(?:schema\.)?(key|field|limit|index)\.(\w+)\(")
_PUNCTUATION = re.compile(r'"[^"]*"|[(),]')
_TEMPLATES = {"key": schema.KEYS, "field": schema.FIELDS, "limit": schema.LIMITS, "index": schema.INDEXES}

# ARGV has the script's name, the namespace, the arguments as JSON, and then each long text after its digest, so that
# none is decoded.
_PROGRAM = """
local namespace, schema, lib = ARGV[2], {}, {}
local function find(name)
%s
end
setmetatable(lib, {__index = function(_, name)
  local module = find(name)()
  lib[name] = module
  return module
end})
local arguments = cjson.decode(ARGV[3])
arguments.texts = {}
for place = 4, #ARGV, 2 do arguments.texts[ARGV[place]] = ARGV[place + 1] end
return cjson.encode(find(ARGV[1])(arguments))
"""


@dataclass(frozen=True)
class Program:
    source: str
    sha: str


@dataclass(frozen=True)
class _File:
    text: str
    requires: list[str]


@cache
def program() -> Program:
    modules, scripts = _names("lib"), _names("transitions") + _names("queries")
    # `find` tries the names in order.
    uses = Counter(required for name in modules + scripts for required in _read(name).requires)
    modules.sort(key=lambda name: -uses[name.removeprefix("lib/")])
    found = {name.removeprefix("lib/"): f"function()\n{_read(name).text}end" for name in modules}
    found |= {name: _running(name) for name in scripts}
    source = _PROGRAM % "\n".join(f'if name == "{name}" then return {code} end' for name, code in found.items())
    source = _CONSTANT.sub(lambda found: _constant(getattr(schema, found[1])), source)
    return Program(source, sha1(source.encode(), usedforsecurity=False).hexdigest())


def parameters(script: str) -> list[str]:
    """Takes a name such as `transitions/claim`."""
    return re.findall(r"\w+", _PARAMETERS.findall(_read(script).text)[0])


def _names(folder: str) -> list[str]:
    return sorted(f"{folder}/{file.name[:-4]}" for file in (LUA / folder).iterdir() if file.name.endswith(".lua"))


def _running(script: str) -> str:
    # A script that touches no record and no limit leaves nothing to be saved or sent, so it is spared that work.
    is_plain = script.startswith("queries/") or not _reached(script) & {"records", "limits"}
    top, _, function = _read(script).text.rpartition("\nreturn ")
    call = ", ".join([function, *(f"arguments.{name}" for name in parameters(script))])
    return f"function(arguments)\n{top}\nreturn lib.{'query' if is_plain else 'transition'}({call})\nend"


@cache
def _reached(name: str) -> frozenset[str]:
    """The modules that it requires, and those that they do."""
    required = frozenset(_read(name).requires)
    return required.union(*(_reached(f"lib/{module}") for module in required))


@cache
def _read(name: str) -> _File:
    written = _COMMENT.sub("", (LUA / f"{name}.lua").read_text())
    requires = [module for module in _REQUIRE.findall(written) if module != "schema"]
    text = _fill_in_templates(_fill_in_numbers(_REQUIRE.sub("", written)))
    return _File(_with_room(_through_lib(text, requires)), requires)


def _through_lib(text: str, modules: list[str]) -> str:
    """Turns `steps.move` into `lib.steps.move`, outside strings."""
    use = rf"{_STRING}|(?<![.\w])({'|'.join(modules)})\.(?=\w)"
    return re.sub(use, lambda found: f"lib.{found[0]}" if found[1] else found[0], text)


def _with_room(text: str) -> str:
    """A module's table is made with room for its functions, so that it never grows."""
    if not (members := re.findall(r"^function (\w+)\.(\w+)", text, re.MULTILINE)):
        return text
    opening = f"local {members[0][0]} = {{"
    return text.replace(opening, opening + "".join(f"{name} = nil, " for _, name in members), 1)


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
