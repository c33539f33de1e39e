-- Finds what is due: timers, leases that ran out and messages that were lost. Gives true if there may be more.
local lease_time, take_over = args.lease, args.take_over
local PAGE = 100
local more = false

local function due(index, until_time, act)
  local found = redis.call('ZRANGE', index, '-inf', until_time, 'BYSCORE', 'LIMIT', 0, PAGE)
  local acted = 0
  for _, at in ipairs(found) do
    local run, step, newer = find_step(at)
    if not newer then
      redis.call('ZREM', index, at)
      if run then act(run, step, at) end
      acted = acted + 1
    end
  end
  more = more or acted == PAGE
end

due(key.timers(), now, function(run, step, at)
  if at == run.id .. ' deadline' then
    end_run(run, 'failed', {code = 'deadline_exceeded', message = 'The run did not end before its deadline.'})
  elseif not step or step.state ~= 'waiting' then
    return
  elseif step.kind == 'ask' then
    local top = find_run(step.top)
    emit(top, 'answered', top == run and step or nil, {id = step.ask, timed_out = true})
    complete(run, step, 'null')
  elseif step.kind == 'sleep' then
    complete(run, step, 'null')
  else
    wake(run, step)
  end
end)

local function send_again(run, step)
  if step and is_active(step.state) then wake(run, step) end
end

-- The token stays until another worker claims the step, so a slow worker can still commit.
if take_over then due(key.leases(), now, send_again) end

-- Every message that was stamped before this time has left the broker's list.
local function passed(lane)
  local next_message = redis.call('LINDEX', lane, -1)
  if not next_message then return now end
  -- Messages are not pushed in the exact order of their stamps.
  return tonumber(string.match(next_message, '"agentq_stamp": ?(%d+)') or 0) - math.floor(lease_time / 2)
end

local lanes = redis.call('HGETALL', key.lanes())
for i = 1, #lanes, 2 do
  local lane, seen = lanes[i], cjson.decode(lanes[i + 1])
  local oldest = tonumber(redis.call('ZRANGE', key.lane(lane), 0, 0, 'WITHSCORES')[2])
  if not oldest then
    redis.call('HDEL', key.lanes(), lane)
  elseif seen.passed and oldest <= seen.passed then
    if now - seen.at >= lease_time / 2 then
      local mark = math.min(seen.passed, passed(lane))
      if oldest <= mark then due(key.lane(lane), mark, send_again) else redis.call('HSET', key.lanes(), lane, '{}') end
    end
  else
    redis.call('HSET', key.lanes(), lane, cjson.encode({passed = passed(lane), at = now}))
  end
end

local expired = redis.call('ZRANGE', key.expiring(), '-inf', now, 'BYSCORE', 'LIMIT', 0, PAGE)
for _, entry in ipairs(expired) do
  local id, indexes = string.match(entry, '^(%S+) (.*)$')
  for index in string.gmatch(indexes, '%S+') do redis.call('ZREM', key.index(index), id) end
  redis.call('ZREM', key.expiring(), entry)
end

args.worker.seen, args.worker.lease = now, lease_time
redis.call('HSET', key.workers(), args.worker.name, cjson.encode(args.worker))
local other = redis.call('HRANDFIELD', key.workers(), 1, 'WITHVALUES')
local presence = cjson.decode(other[2])
if now - presence.seen > presence.lease then redis.call('HDEL', key.workers(), other[1]) end
return more or #expired == PAGE
