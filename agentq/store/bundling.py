"""Makes one Lua script of a file in `lua/` and the modules that it requires, since Redis has no `require`."""

import json
import re
from dataclasses import dataclass
from hashlib import sha1
from importlib.resources import files

from agentq.store import schema

LUA = files(__package__) / "lua"

_REQUIRE = re.compile(r'require\("(\w+)"\)')
_PARAMETERS = re.compile(r"^return function\((.*?)\)", re.MULTILINE | re.DOTALL)
_TABLES = {"key": schema.KEYS, "field": schema.FIELDS, "limit": schema.LIMITS, "index": schema.INDEXES}

# Redis runs a script from its top at every call, and most calls use few of its modules. So `require` gives a stand-in,
# and a module is run when one of its members is first used.
_REQUIRE_LAZILY = """
local modules, loaders = {}, {}
local function loaded(stand_in)
  local module = loaders[loaders[stand_in]]()
  setmetatable(stand_in, {__index = module, __newindex = module})
  return module
end
local NOT_LOADED = {
  __index = function(stand_in, name) return loaded(stand_in)[name] end,
  __newindex = function(stand_in, name, value) loaded(stand_in)[name] = value end,
}
local function require(name)
  if not modules[name] then
    modules[name] = setmetatable({}, NOT_LOADED)
    loaders[modules[name]] = name
  end
  return modules[name]
end
"""

# ARGV has the namespace, the arguments as JSON, and then each long text after its digest, so that none is decoded.
_MAIN = """
local arguments = cjson.decode(ARGV[2])
arguments.texts = {}
for place = 3, #ARGV, 2 do arguments.texts[ARGV[place]] = ARGV[place + 1] end
return cjson.encode(loaders.%s()(script, %s))
"""


@dataclass(frozen=True)
class Bundle:
    source: str
    sha: str
    parameters: list[str]


def bundle(folder: str, name: str) -> Bundle:
    body = (LUA / folder / f"{name}.lua").read_text()
    modules: dict[str, str] = {}
    _gather(_REQUIRE.findall(body), modules)
    # A script that touches no record and no limit leaves nothing to be saved or sent, so it is spared that work.
    runner = "transition" if folder == "transitions" and modules.keys() & {"records", "limits"} else "query"
    _gather([runner], modules)
    parameters = re.findall(r"\w+", _PARAMETERS.findall(body)[0])
    source = "".join(
        [
            _REQUIRE_LAZILY,
            f"modules.schema = {_schema_for(''.join([*modules.values(), body]))}\n",
            *(f"function loaders.{module}()\n{text}end\n" for module, text in modules.items()),
            f"local script = (function()\n{body}end)()",
            _MAIN % (runner, ", ".join(f"arguments.{parameter}" for parameter in parameters)),
        ]
    )
    return Bundle(source, sha1(source.encode(), usedforsecurity=False).hexdigest(), parameters)


def _gather(names: list[str], modules: dict[str, str]) -> None:
    """Adds each module after those that it requires."""
    for name in names:
        if name != "schema" and name not in modules:
            text = (LUA / "lib" / f"{name}.lua").read_text()
            _gather(_REQUIRE.findall(text), modules)
            modules[name] = text


def _schema_for(source: str) -> str:
    """The part of `schema.py` that this source uses, as a Lua table. A name that the schema lacks is an error."""
    entries = {name: _constant(getattr(schema, name)) for name in sorted(re.findall(r"schema\.([A-Z_]+)", source))}
    for table, templates in _TABLES.items():
        used = sorted(set(re.findall(rf"\b{table}\.(\w+)\(", source)))
        prefix = 'ARGV[1] .. ":" .. ' if table == "key" else ""
        entries[table] = _table({name: _function(prefix, templates[name]) for name in used})
    return _table(entries)


def _function(prefix: str, template: str) -> str:
    filled = template % ('" .. first .. "', '" .. second .. "')[: template.count("%s")]
    return f'function(first, second) return {prefix}"{filled}" end'


def _table(entries: dict[str, str]) -> str:
    return "{" + ",\n".join(f"{name} = {value}" for name, value in entries.items()) + "}"


def _constant(value: object) -> str:
    if isinstance(value, tuple):
        return "{" + ", ".join(map(_constant, value)) + "}"
    # Lua writes a control character by its decimal number.
    return re.sub(r"\\u(\w{4})", lambda escape: f"\\{int(escape[1], 16):03d}", json.dumps(value))
