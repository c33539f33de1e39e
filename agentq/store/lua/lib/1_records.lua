-- Loading and saving runs and steps. Every transition is given the files of this folder, in order.
-- ARGV holds the namespace, the transition's arguments as JSON, and then long texts as digest and text pairs.

local args = cjson.decode(ARGV[2])
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)

local runs, steps = {}, {}            -- as loaded; false where there is none
local changed_runs, changed_steps = {}, {}
local to_send, emitted, announced = {}, {}, {}

local function decoded(text)
  return text and cjson.decode(text)
end

-- Gives nil for a run in a newer format, and that format.
local function find_run(id)
  if runs[id] == nil then runs[id] = decoded(redis.call('HGET', key.run(id), 'record')) end
  local run = runs[id]
  if run and run.format > FORMAT then return nil, run.format end
  return run or nil
end

local function load_run(id)
  local run, newer = find_run(id)
  if newer then error('NEWER_FORMAT ' .. newer) end
  return run
end

local function top_of(run)
  local parent = run.parent and find_run(run.parent)
  return parent and top_of(parent) or run
end

-- How leases, timers, lanes and lines refer to a step.
local function address(run, step)
  return run.id .. ' ' .. step.id
end

local function load_step(run, id)
  local at = run.id .. ' ' .. id
  if steps[at] == nil then steps[at] = decoded(redis.call('HGET', key.steps(run.id), id)) end
  return steps[at] or nil
end

local function touch(run, step)
  changed_runs[run.id] = run
  if step then
    steps[address(run, step)] = step
    changed_steps[address(run, step)] = run
  end
end

local function find_step(at)
  local run_id, step_id = string.match(at, '^(%S+) (%S+)$')
  local run, newer = find_run(run_id)
  return run, run and load_step(run, step_id), newer
end

local function all_steps(run)
  local found, ids = {}, {}
  for _, id in ipairs(redis.call('HKEYS', key.steps(run.id))) do ids[id] = true end
  for at, owner in pairs(changed_steps) do
    if owner == run then ids[string.sub(at, #run.id + 2)] = true end
  end
  for id in pairs(ids) do found[#found + 1] = load_step(run, id) end
  table.sort(found, function(a, b) return a.id < b.id end)
  return found
end

-- The step that `args` names, if the caller's token is still the one that counts.
local function held_step()
  local run = load_run(args.run)
  local step = run and load_step(run, args.step)
  if not step or step.token ~= args.token then return end
  -- A failover can lose a commit. Those that build on it are refused, and the step goes on from what was kept.
  if args.progress and args.progress.number > (step.commits or 0) + 1 then return end
  return run, step
end

local function get(run, field) return redis.call('HGET', key.run(run.id), field) or nil end
local function put(run, field, value) redis.call('HSET', key.run(run.id), field, value) end

local function slot_field(step, slot) return 'slot:' .. step.id .. ':' .. slot end

-- A step's journal: one JSON document a slot, or false where a slot is empty.
local function journal(run, step)
  local entries = {}
  for slot = 0, (step.slots or 0) - 1 do entries[slot + 1] = get(run, slot_field(step, slot)) or false end
  return entries
end

local function clear_journal(run, step)
  for slot = 0, (step.slots or 0) - 1 do redis.call('HDEL', key.run(run.id), slot_field(step, slot)) end
  step.slots = nil
end

local function write_slot(run, step, slot, asked, value)
  put(run, slot_field(step, slot), '["' .. asked .. '",' .. value .. ']')
  step.slots = math.max(step.slots or 0, slot + 1)
  touch(run, step)
end

local function save_texts(run)
  for i = 3, #ARGV, 2 do redis.call('HSETNX', key.texts(run.space), ARGV[i], ARGV[i + 1]) end
end

local function count(name, run, amount)
  redis.call('HINCRBYFLOAT', key.counters(), name .. ' ' .. run.agent, amount or 1)
end

-- `data` is a table, or JSON already. Every entry has the same fields, which a stream then stores once.
local function emit(run, kind, step, data, node)
  if type(data) ~= 'string' then data = data and cjson.encode(data) or '{}' end
  local fields = {kind, step and step.id or '', node or step and step.node or '', tostring(step and step.attempt or 1), data}
  local cursor = redis.call('XADD', key.events(run.id), '*',
    'type', fields[1], 'step', fields[2], 'node', fields[3], 'attempt', fields[4], 'data', fields[5])
  if run.echo then emitted[#emitted + 1] = {run = run.id, agent = run.agent, space = run.space, cursor = cursor, fields = fields} end
  announced[run.id] = true
end
