-- Takes a failed run up again where it stopped.
local records = require("records")
local retries = require("retries")
local schema = require("schema")
local secrets = require("secrets")
local threads = require("threads")

local key = schema.key

local function thread_has_moved(run)
  return redis.call("LLEN", key.thread_line(run.space)) > 0 or (run.started and threads.head(run.space) ~= run.head)
end

return function(run_id, max_steps, sealed, by)
  local run = records.load_run(run_id)
  run = run and run.joined and records.load_run(run.joined) or run
  if not run or run.deleting then
    return "unknown"
  elseif run.status ~= "failed" then
    return "not_failed"
  elseif run.parent then
    return "child"
  elseif not records.load_step(run, records.ROOT) or (run.in_thread and threads.is_evicted(run.space)) then
    return "evicted"
  elseif run.in_thread and thread_has_moved(run) then
    return "thread_moved"
  end
  if run.in_thread then
    redis.call("RPUSH", key.thread_line(run.space), run.id)
  end
  run.max_steps = max_steps or run.max_steps
  secrets.keep(run, sealed)
  retries.revive(run, by)
  for _, id in ipairs(run.steers or {}) do
    local steer = records.find_run(id)
    if steer and steer.joined == run.id and steer.status == "failed" then
      retries.revive(steer, by)
    end
  end
  return "retried"
end
