-- Finds what is due: timers, leases that ran out and messages that were lost.
local lease_time, swept_at, calm_until = args.lease, args.swept_at, args.calm_until
local PAGE = 100
local more = false

local function due(index, until_time, act)
  -- Runs in a newer format stay in the index, and must not hide those behind them.
  local acted, left = 0, 0
  repeat
    local found = redis.call('ZRANGE', index, '-inf', until_time, 'BYSCORE', 'LIMIT', left, PAGE)
    for _, at in ipairs(found) do
      local run, step, newer = find_step(at)
      if newer then
        left = left + 1
      else
        redis.call('ZREM', index, at)
        if run then act(run, step, at) end
        acted = acted + 1
      end
    end
  until #found < PAGE or acted >= PAGE
  more = more or acted >= PAGE
  return acted < PAGE
end

due(key.timers(), now, function(run, step, at)
  if at == run.id .. ' deadline' then
    if precedes_newer(run) then return redis.call('ZADD', key.timers(), now + lease_time, at) end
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

-- If this worker could not reach Redis, others could not renew either. They get one lease to do so.
if swept_at and now - swept_at > lease_time / 2 then calm_until = now + lease_time end
-- The token stays until another worker claims the step, so a slow worker can still commit.
if now >= calm_until then due(key.leases(), now, send_again) end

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
      if due(key.lane(lane), mark, send_again) then redis.call('HSET', key.lanes(), lane, '{}') end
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
local was_unknown = redis.call('HSET', key.workers(), args.worker.name, cjson.encode(args.worker)) == 1
local other = redis.call('HRANDFIELD', key.workers(), 1, 'WITHVALUES')
local presence = cjson.decode(other[2])
if now - presence.seen > presence.lease then redis.call('HDEL', key.workers(), other[1]) end
return {more = more or #expired == PAGE, was_unknown = was_unknown, at = now, calm_until = calm_until}
