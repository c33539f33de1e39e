-- A run's beginning, status and end.

local ROOT = '0'
local ENDED = {succeeded = true, failed = true, cancelled = true}

local function set_status(run, status)
  if run.status == status then return end
  if run.status then redis.call('ZREM', key.index('status:' .. run.status), run.id) end
  redis.call('ZADD', key.index('status:' .. status), run.sequence, run.id)
  if run.batch then
    if run.status then redis.call('HINCRBY', key.batch(run.batch), run.status, -1) end
    redis.call('HINCRBY', key.batch(run.batch), status, 1)
  end
  run.status = status
  touch(run)
end

-- Owes a webhook or a Celery result: a step like any other, but one that outlives its run.
local function notify(run, target, about)
  run.notices = (run.notices or 0) + 1
  local step = {id = 'notice-' .. run.notices, kind = 'notice', name = run.agent .. '.notify', queue = run.queue, priority = 0}
  put(run, 'input:' .. step.id, '{"target":' .. target .. ',"about":' .. cjson.encode(about) .. '}')
  wake(run, step)
end

local function notify_all(run, about)
  for number = 1, run.targets or 0 do
    local target = get(run, 'target:' .. number)
    if ENDED[about.status] or cjson.decode(target).kind == 'webhook' then notify(run, target, about) end
  end
end

local function add_target(run, target)
  for number = 1, run.targets or 0 do
    if get(run, 'target:' .. number) == target then return end
  end
  run.targets = (run.targets or 0) + 1
  put(run, 'target:' .. run.targets, target)
  touch(run)
  if ENDED[run.status] then notify(run, target, {status = run.status}) end
end

local function own_keys(run)
  local keys = {key.run(run.id), key.steps(run.id), key.events(run.id), key.limit('budget:run:' .. run.id)}
  if run.idempotency then keys[#keys + 1] = key.idempotency(run.idempotency) end
  if run.space == run.id then
    keys[#keys + 1] = key.history(run.space)
    keys[#keys + 1] = key.texts(run.space)
  end
  return keys
end

local function thread_keys(space) return {key.thread(space), key.history(space), key.texts(space)} end
local function batch_keys(id) return {key.batch(id), key.batch_ended(id), key.limit('budget:batch:' .. id)} end

local function each(command, keys, ...)
  for _, name in ipairs(keys) do redis.call(command, name, ...) end
end

-- Holds what a sweep needs to clear the indexes after the run's own keys have expired.
local function expiring_entry(run)
  return run.id .. ' status:' .. run.status .. ' ' .. run.indexes
end

local function begin(run)
  if run.in_thread then run.head = redis.call('HGET', key.thread(run.space), 'head') or nil end
  local root = load_step(run, ROOT)
  if run.start_at and run.start_at > now then wait(run, root, run.start_at, 'start_time', 'its start time') else wake(run, root) end
end

-- Makes an unfinished run's keys last, and those that it shares.
local function keep(run)
  if run.in_thread then each('PERSIST', thread_keys(run.space)) end
  if run.batch then each('PERSIST', batch_keys(run.batch)) end
  if run.deadline then redis.call('ZADD', key.timers(), run.deadline, run.id .. ' deadline') end
end

local function create_run(run, input, budget)
  run.format, run.created, run.active, run.visits = FORMAT, now, 0, 0
  run.sequence = redis.call('INCR', key.sequence())
  runs[run.id] = run
  put(run, 'input', input)
  for index in string.gmatch(run.indexes, '%S+') do redis.call('ZADD', key.index(index), run.sequence, run.id) end
  if budget then
    open_budget('budget:run:' .. run.id, budget)
    run.budgets = run.budgets or {}
    run.budgets['budget:run:' .. run.id] = true
  end
  set_status(run, 'queued')
  keep(run)
  touch(run, {
    id = ROOT, kind = 'dispatch', name = run.agent .. '.dispatch', queue = run.queue, priority = run.priority,
    state = 'blocked',
  })
end

local function leave_thread(run)
  local line = key.thread_line(run.space)
  local had_turn = redis.call('LINDEX', line, 0) == run.id
  redis.call('LREM', line, 1, run.id)
  -- Its runs may have different retentions, and each needs the thread's texts.
  local kept_until = tonumber(redis.call('HGET', key.thread(run.space), 'kept_until') or 0)
  kept_until = math.max(kept_until, now + run.thread_retention, now + run.retention)
  redis.call('HSET', key.thread(run.space), 'kept_until', kept_until)
  if not had_turn then return end
  if run.head then redis.call('HSET', key.thread(run.space), 'head', run.head) end
  local following = redis.call('LINDEX', line, 0)
  if following then return begin(find_run(following)) end
  each('PEXPIREAT', thread_keys(run.space), kept_until)
end

local function settle_batch(id, retention)
  local counts = redis.call('HMGET', key.batch(id), 'queued', 'running', 'waiting')
  if (counts[1] or 0) + (counts[2] or 0) + (counts[3] or 0) == 0 then each('PEXPIRE', batch_keys(id), retention) end
end

local function precedes_newer(run)
  local following = run.in_thread and redis.call('LINDEX', key.thread_line(run.space), 1)
  return following and select(2, find_run(following))
end

-- `outcome` is the output as JSON, or a table with a code and a message.
local function end_run(run, status, outcome)
  if ENDED[run.status] then return end
  -- An error undoes no write, so a next run in a newer format must be found out first.
  local newer = precedes_newer(run)
  if newer then error('NEWER_FORMAT ' .. newer) end
  set_status(run, status)
  run.ended = now
  redis.call('ZREM', key.timers(), run.id .. ' deadline')
  for _, step in ipairs(all_steps(run)) do
    if step.streaming then emit(run, 'text_partial', step) end
    if step.kind == 'run' then
      local child = find_run(step.child)
      if child then end_run(child, 'cancelled', {code = 'cancelled', message = 'Its parent run ended.'}) end
    end
    if step.kind == 'notice' then
      -- It is still owed.
    elseif status ~= 'failed' and not run.parent or status == 'succeeded' then
      drop_step(run, step)
    elseif step.state ~= 'blocked' or step.kind == 'run' or (step.id == ROOT and not step.pending) then
      move(run, step, 'stopped')
    end
  end
  local result
  if status == 'succeeded' then
    put(run, 'output', outcome)
    result = '{"output":' .. outcome .. '}'
  else
    run.error = outcome
    result = cjson.encode({error = outcome})
  end
  emit(run, 'run_ended', nil, {status = status, code = run.error and outcome.code, message = run.error and outcome.message})
  count('ended_' .. status, run)
  notify_all(run, {status = status})
  redis.call('ZADD', key.expiring(), now + run.retention, expiring_entry(run))
  redis.call('PUBLISH', key.has_ended(run.id), '')
  if run.in_thread then leave_thread(run) end
  if run.batch then
    redis.call('RPUSH', key.batch_ended(run.batch), run.id)
    redis.call('PUBLISH', key.has_ended(run.batch), '')
    settle_batch(run.batch, run.retention)
  end
  local parent = run.parent and find_run(run.parent)
  if parent and not ENDED[parent.status] then
    local waiter = load_step(parent, run.parent_step)
    if waiter then complete(parent, waiter, result) end
  end
end

-- Writes what a transition changed, and tells its caller what to send.
local function conclude(result, newer_format)
  move_lines()
  for at, run in pairs(changed_steps) do
    local step, id = steps[at], string.sub(at, #run.id + 2)
    if step then redis.call('HSET', key.steps(run.id), id, cjson.encode(step)) else redis.call('HDEL', key.steps(run.id), id) end
  end
  for _, run in pairs(changed_runs) do
    if run.started and not ENDED[run.status] then set_status(run, run.active > 0 and 'running' or 'waiting') end
    put(run, 'record', cjson.encode(run))
    if ENDED[run.status] then each('PEXPIREAT', own_keys(run), run.ended + run.retention) end
  end
  for id in pairs(announced) do redis.call('PUBLISH', key.has_events(id), '') end
  return cjson.encode({result = result, send = to_send, events = emitted, newer_format = newer_format})
end

-- An error undoes no write, so what was done before a run in a newer format was met is concluded first.
local function perform(transition)
  local ok, result = pcall(transition)
  if ok then return conclude(result) end
  local newer = type(result) == 'string' and string.match(result, 'NEWER_FORMAT (%d+)')
  if newer then return conclude(nil, tonumber(newer)) end
  -- As a table it keeps its code, such as OOM or READONLY, by which the caller knows to wait.
  error(type(result) == 'string' and {err = result} or result)
end
