-- Gives a queued node, tool or notice to one worker, under a lease. This voids any earlier token.
local token, worker, lease_time = args.token, args.worker, args.lease

local run = load_run(args.run)
local step = run and load_step(run, args.step)
if not step or step.kind == 'dispatch' then return end

if step.token ~= token then
  if step.state ~= 'queued' then return end
  if step.token then
    discard_text(run, step)
    emit(run, 'step_retried', step, {reason = step.overdue and 'it passed its deadline' or 'its worker was lost'})
    count('takeovers', run)
    step.token, step.resumed, step.lost, step.attempt = nil, nil, (step.lost or 0) + 1, (step.attempt or 1) + 1
  end
  -- A step that has lost two leases may be what kills its workers, so each worker runs one such step at a time.
  if (step.lost or 0) >= 2 then
    local other = redis.call('GET', key.suspect(worker))
    local rival = other and select(2, find_step(other))
    if rival and rival.state == 'running' and rival.worker == worker then
      return wait(run, step, now + math.floor(lease_time / 4), 'a worker that runs no other suspect step')
    end
    redis.call('SET', key.suspect(worker), address(run, step), 'PX', step.timeout or lease_time)
  end
  step.token, step.worker, step.claimed, step.commits = token, worker, now, nil
  step.code = step.slots and step.code or args.codes[run.agent]
end
lease(run, step, now + lease_time)
touch(run, step)
return {run = run, step = step, input = get(run, 'input:' .. step.id), journal = journal(run, step)}
