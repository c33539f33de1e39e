-- Takes a failed run up again where it stopped.
local top = load_run(args.run)
if not top then return 'unknown' end
if top.status ~= 'failed' then return 'not_failed' end
if top.parent then return 'child' end
if top.in_thread then
  local head = redis.call('HGET', key.thread(top.space), 'head') or nil
  if redis.call('LLEN', key.thread_line(top.space)) > 0 or (top.started and head ~= top.head) then return 'thread_moved' end
  redis.call('RPUSH', key.thread_line(top.space), top.id)
end

local function revive(run)
  redis.call('ZREM', key.expiring(), expiring_entry(run))
  each('PERSIST', own_keys(run))
  run.ended, run.error = nil, nil
  if run.deadline and run.deadline <= now then run.deadline = nil end
  set_status(run, run.started and 'running' or 'queued')
  keep(run)
  emit(run, 'run_retried')
  for _, step in ipairs(all_steps(run)) do
    if step.state == 'stopped' then
      discard_text(run, step)
      step.lost, step.failures, step.setbacks, step.overdue, step.resumed = nil, nil, nil, nil, nil
      if step.kind == 'run' then
        move(run, step, 'blocked')
        revive(load_run(step.child))
      elseif step.kind == 'sleep' or step.kind == 'ask' then
        wait(run, step, step.due, step.ask and 'person' or 'sleep', step.ask and 'an answer to ' .. step.ask or 'a sleep')
      elseif not run.started then
        begin(run)
      else
        step.attempt = (step.attempt or 1) + 1
        wake(run, step)
      end
    end
  end
end

top.max_steps = args.max_steps or top.max_steps
revive(top)
return 'retried'
