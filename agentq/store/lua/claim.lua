-- Gives a queued node, tool or notice to one worker, under a lease. This voids any earlier token.
local token, worker, lease_time = args.token, args.worker, args.lease

local run = load_run(args.run)
local step = run and load_step(run, args.step)
if not step or step.kind == 'dispatch' then return end

if step.token ~= token then
  if step.state ~= 'queued' then return end
  if step.token then
    discard_text(run, step)
    emit(run, 'step_retried', step, {code = step.overdue and 'overdue' or 'worker_lost', reason = step.overdue and 'it passed its deadline' or 'its worker was lost'})
    count('takeovers', run)
    step.token, step.resumed, step.lost, step.attempt = nil, nil, (step.lost or 0) + 1, (step.attempt or 1) + 1
  end
  if sets_suspect_aside(run, step, worker, lease_time) then return end
  step.token, step.worker, step.claimed, step.commits = token, worker, now, nil
  step.code = step.slots and step.code or args.codes[run.agent]
end
lease(run, step, now + lease_time)
touch(run, step)
return {
  run = run, step = step, input = get(run, 'input:' .. step.id), journal = journal(run, step),
  paused = step.kind == 'node' and math.max(redis.call('PTTL', key.pause(run.model)), 0) or 0,
}
