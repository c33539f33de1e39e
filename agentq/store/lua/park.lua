-- Gives a step back, to be tried again after a delay or once its budget has room.
local delay, reason, tally = args.delay, args.reason, args.tally

local run, step = held_step()
if not run then return false end
if args.progress then apply_progress(run, step) end
discard_text(run, step)

if tally then
  emit(run, 'step_retried', step, {code = args.code, reason = reason, delay = delay / 1000})
  count('retries', run)
  step[tally], step.attempt, step.resumed = (step[tally] or 0) + 1, (step.attempt or 1) + 1, nil
else
  if delay > 0 and reason ~= step.last_wait then emit(run, 'step_waiting', step, {code = args.code, reason = reason}) end
  step.last_wait, step.resumed = reason, args.resumed or step.resumed
end
if step.kind == 'dispatch' then step.lost = nil end
if args.pause and redis.call('PTTL', key.pause(args.pause.model)) < args.pause.delay then
  redis.call('SET', key.pause(args.pause.model), 1, 'PX', args.pause.delay)
end

step.wants, step.overdue = args.wants, nil
wait(run, step, now + delay, args.code, reason)
if delay == 0 then wake(run, step) end
return true
