-- Makes a step wait for new children. A dispatcher's commit also moves its cursor.
local children, cursor, visit = args.children, args.cursor, args.visit

local run, step = held_step()
if not run then return false end
if visit and run.visits >= run.max_steps then return 'max_steps' end
apply_progress(run, step)
move(run, step, 'blocked')
if step.id == ROOT then step.caps = nil end  -- A batch's window holds an item only until it starts.
step.pending, step.loose, step.lost, step.resumed, step.priority = #children, nil, nil, true, 0

if cursor then
  clear_journal(run, step)
  put(run, 'input:' .. step.id, cursor)
end
if visit then
  run.visits = run.visits + 1
  if step.id == ROOT then put(run, 'checkpoint:' .. visit, cursor) end
end

local function ask(child, question)
  -- A person answers through the top run, whichever descendant asks.
  local top = top_of(run)
  -- Some servers reuse call ids, and a late answer to one call must not answer the next.
  local id = question.id
  if get(top, 'ask:' .. id) then id = id .. '-' .. redis.call('HLEN', key.run(top.id)) .. '-' .. child.id end
  put(top, 'ask:' .. id, address(run, child))
  child.ask, child.top = id, top.id
  wait(run, child, child.timeout and now + child.timeout, 'person', question.kind .. ' ' .. id)
  emit(top, 'asked', top == run and child or nil, {id = id, kind = question.kind, name = question.name})
  notify_all(top, {status = 'waiting', pending = id})
end

local function start_run(child, spec, input)
  move(run, child, 'blocked')
  child.child, child.wait_code, child.reason = spec.run.id, 'child_run', 'the child run ' .. spec.run.id
  emit(run, 'step_waiting', child, {code = child.wait_code, reason = child.reason})
  for id in pairs(run.budgets or {}) do
    spec.run.budgets = spec.run.budgets or {}
    spec.run.budgets[id] = true
  end
  spec.run.parent_step, spec.run.retention = child.id, run.retention
  create_run(spec.run, input, spec.budget)
  begin(spec.run)
end

local ready, previous = {}, nil
for _, spec in ipairs(children) do
  local child = spec.step
  child.parent = step.id
  if spec.input and not spec.run then put(run, 'input:' .. child.id, spec.input) end
  if args.in_sequence and previous then
    previous.next = child.id
    move(run, child, 'blocked')
  elseif child.kind == 'sleep' then
    wait(run, child, now + child.timeout, 'sleep', 'a sleep')
    emit(run, 'step_waiting', child, {code = child.wait_code, reason = child.reason})
  elseif child.kind == 'ask' then
    ask(child, spec.question)
  elseif child.kind == 'run' then
    start_run(child, spec, spec.input)
  elseif enqueue(run, child) then
    ready[#ready + 1] = child
  end
  previous = child
end

if #children == 0 then wake(run, step) end

-- One chord, for the calls that are ready. If some are not, it will finish before the fan-out does.
local body = #ready > 1 and ready[1].kind == 'tool' and {
  run = run.id, step = step.id, kind = 'dispatch', name = run.agent .. '.dispatch', queue = run.queue, priority = 0,
  stamp = now,
}
step.loose = #ready < #children or nil
for _, child in ipairs(ready) do send(run, child, body or nil) end
return true
