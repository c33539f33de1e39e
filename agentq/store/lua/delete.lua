-- Removes ended runs with their child runs, and with `thread` the conversation that they share.
if args.thread and redis.call('LLEN', key.thread_line(args.thread)) > 0 then return 'unfinished' end

local function delete(run)
  for _, id in ipairs(redis.call('ZRANGE', key.index('parent:' .. run.id), 0, -1)) do
    local child = load_run(id)
    if child then delete(child) end
  end
  for _, step in ipairs(all_steps(run)) do drop_step(run, step) end
  for index in string.gmatch('status:' .. run.status .. ' ' .. run.indexes, '%S+') do
    redis.call('ZREM', key.index(index), run.id)
  end
  redis.call('ZREM', key.expiring(), expiring_entry(run))
  if run.batch and redis.call('EXISTS', key.batch(run.batch)) == 1 then
    redis.call('HINCRBY', key.batch(run.batch), run.status, -1)
  end
  each('UNLINK', own_keys(run))
  changed_runs[run.id], runs[run.id] = nil, false
end

for _, id in ipairs(args.thread and redis.call('ZRANGE', key.index(args.index), 0, -1) or {args.run}) do
  local run = load_run(id)
  if run and not ENDED[run.status] then return 'unfinished' end
  if run and run.parent and load_run(run.parent) then return 'child' end
  if run then delete(run) end
end
if args.thread then each('UNLINK', thread_keys(args.thread)) end
return 'deleted'
