-- The dispatcher's read. Dispatchers that look at the same state share one token, and the first commit voids it.
local run = load_run(args.run)
local step = run and load_step(run, args.step)
if not step then return end

if step.state ~= 'queued' then
  -- A chord's body that came early will not come again.
  if step.state == 'blocked' and not step.loose then
    step.loose = true
    touch(run, step)
  end
  return
end
if step.kind ~= 'dispatch' then return send(run, step) end

if step.token then step.lost = (step.lost or 0) + 1 end
if sets_suspect_aside(run, step, args.worker, args.lease) then return end
-- The run's span is sent as a notice, however the run ends.
if args.traced and not run.started then add_target(run, '{"kind":"trace"}') end
step.token, step.worker = step.token or args.token, args.worker
touch(run, step)
return {
  run = run, step = step, input = get(run, 'input:' .. step.id), journal = journal(run, step),
  run_input = not run.started and get(run, 'input') or nil,
  paused = not run.started and math.max(redis.call('PTTL', key.pause(run.model)), 0) or 0,
}
