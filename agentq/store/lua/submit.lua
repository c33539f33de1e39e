-- Stores a new run, or finds the one that its id or idempotency key already names.
local run, input, targets, busy = args.run, args.input, args.targets, args.busy

local known = load_run(run.idempotency and redis.call('GET', key.idempotency(run.idempotency)) or run.id)
if known then
  if known.fingerprint ~= run.fingerprint then return {id = known.id, refused = 'other_input'} end
  for _, target in ipairs(targets) do add_target(known, target) end
  return {id = known.id}
end

local line = key.thread_line(run.space)
local ahead = run.in_thread and redis.call('LRANGE', line, 0, busy == 'interrupt' and -1 or 0) or {}
if ahead[1] and busy == 'reject' then return {id = ahead[1], refused = 'thread_busy'} end
if busy == 'interrupt' then
  -- From the back, so that no run is begun only to be cancelled.
  for i = #ahead, 1, -1 do
    end_run(load_run(ahead[i]), 'cancelled', {code = 'cancelled', message = 'A newer run of its thread interrupted it.'})
  end
  ahead = {}
end

if args.fork then
  redis.call('COPY', key.history(args.fork.space), key.history(run.space))
  redis.call('COPY', key.texts(args.fork.space), key.texts(run.space))
  each('PERSIST', {key.history(run.space), key.texts(run.space)})
  put(run, 'input:' .. ROOT, args.fork.cursor)
end
if args.batch_budget then open_budget('budget:batch:' .. run.batch, args.batch_budget) end
if args.start_after then run.start_at = now + args.start_after end
if args.deadline_after then run.deadline = now + args.deadline_after end
create_run(run, input, args.budget)
save_texts(run)
if run.idempotency then redis.call('SET', key.idempotency(run.idempotency), run.id) end
for _, target in ipairs(targets) do add_target(run, target) end
if run.in_thread then
  redis.call('HSET', key.thread(run.space), 'last_run', run.id)
  redis.call('RPUSH', line, run.id)
end
if not ahead[1] then begin(run) end
return {id = run.id, created = true}
