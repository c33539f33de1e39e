-- A step's states. Each but `blocked` has its place in an index, which is how a sweep finds it.
--   queued   a message is owed or on its way       in its lane
--   running  claimed under a lease                 in leases
--   waiting  for a time, a person or a limit       in timers, or in the limit's line
--   blocked  on its children, a child run, the call before it, or its thread
--   stopped  its run ended; a retry takes it up

local function lane_of(step)
  return step.priority == 0 and step.queue or step.queue .. PRIORITY_SEPARATOR .. step.priority
end

local function is_active(state) return state == 'queued' or state == 'running' end

local function move(run, step, state)
  local at = address(run, step)
  if step.state == 'queued' then
    redis.call('ZREM', key.lane(lane_of(step)), at)
  elseif step.state == 'running' then
    redis.call('ZREM', key.leases(), at)
  elseif step.state == 'waiting' then
    redis.call('ZREM', step.line and key.limit_line(step.line) or key.timers(), at)
    step.line, step.wait_code, step.reason = nil, nil, nil
  end
  if step.kind ~= 'notice' then
    run.active = run.active + (is_active(state) and 1 or 0) - (is_active(step.state) and 1 or 0)
  end
  if not is_active(state) then
    release_all(step)
    step.token = nil
  end
  step.state = state
  touch(run, step)
end

local function wait(run, step, due, code, reason)
  move(run, step, 'waiting')
  step.due, step.wait_code, step.reason = due, code, reason
  if due then redis.call('ZADD', key.timers(), due, address(run, step)) end
end

local function lease(run, step, until_time)
  if step.state ~= 'running' then move(run, step, 'running') end
  redis.call('ZADD', key.leases(), until_time, address(run, step))
end

local function send(run, step, body)
  to_send[#to_send + 1] = {
    run = run.id, step = step.id, kind = step.kind, name = step.name, queue = step.queue, priority = step.priority,
    stamp = now, body = body, first = not run.sent or nil,
  }
  run.sent = true
end

-- The chord that this step began in can no longer be trusted to wake its parent.
local function loosen(run, step)
  local parent = step.parent and load_step(run, step.parent)
  if parent and not parent.loose then
    parent.loose = true
    touch(run, parent)
  end
end

-- Puts a step in its lane, or in line for a limit. The caller sends its message if this gives true.
local function enqueue(run, step)
  local full = not is_active(step.state) and acquire(step, wants_of(run, step))
  if full then
    step.since = step.since or now
    local code = ({budget = 'budget', tool = 'tool_cap', tenant = 'tenant_cap', batch = 'batch_window'})[string.match(full, '^%a+')]
    local reason = string.match(full, '^%a+') == 'budget' and 'no room in the budget: it is spent, or held by calls in flight'
      or 'the ' .. string.match(full, '^%a+') .. "'s concurrency cap"
    if step.reason ~= reason and run.started then
      emit(run, 'step_waiting', step, {code = code, reason = reason})
      -- Whoever can top up a budget follows the top run.
      if run.parent and string.match(full, '^%a+') == 'budget' then emit(top_of(run), 'step_waiting', nil, {code = code, reason = reason}) end
    end
    wait(run, step, nil, code, reason)
    step.line = full
    -- Batch items outside their window wait only for workers, so the backlog counts them.
    if string.match(full, '^%a+') == 'batch' then redis.call('SADD', key.windows(), full) end
    redis.call('ZADD', key.limit_line(full), step.priority * 1e13 + step.since, address(run, step))
    return false
  end
  move(run, step, 'queued')
  step.due, step.since, step.wants = nil, nil, nil
  redis.call('ZADD', key.lane(lane_of(step)), now, address(run, step))
  redis.call('HSETNX', key.lanes(), lane_of(step), '{}')
  return true
end

-- Sends a step as a plain task.
local function wake(run, step)
  if step.kind == 'tool' then loosen(run, step) end
  if enqueue(run, step) then send(run, step) end
end

local function drop_step(run, step)
  move(run, step, nil)
  clear_journal(run, step)
  redis.call('HDEL', key.run(run.id), 'input:' .. step.id)
  steps[address(run, step)] = false
end

-- Ends a step with a result, which goes into its parent's journal.
local function complete(run, step, result, in_chord)
  drop_step(run, step)
  local parent = step.parent and load_step(run, step.parent)
  if not parent then return end
  write_slot(run, parent, step.slot, step.asked, result)
  parent.pending = parent.pending - 1
  if step.next then wake(run, load_step(run, step.next)) end
  if parent.pending > 0 then return end
  if in_chord and not parent.loose then enqueue(run, parent) else wake(run, parent) end
end

local function discard_text(run, step)
  if step.streaming then emit(run, 'text_discarded', step) end
  step.streaming = nil
end

local function move_lines()
  local moved = 0
  while next(freed) do
    local id = next(freed)
    -- Past a thousand, the steps just sent move the line on as they finish.
    while moved < 1000 and has_room(id) do
      local first = redis.call('ZPOPMIN', key.limit_line(id))[1]
      if not first then break end
      local run, step = find_step(first)
      if step then wake(run, step) end
      moved = moved + 1
    end
    freed[id] = nil
    if redis.call('HGET', key.limit(id), 'cap:steps') and (redis.call('HGET', key.limit(id), 'held:steps') or '0') == '0' then
      redis.call('DEL', key.limit(id))
      redis.call('SREM', key.windows(), id)
    end
  end
end
