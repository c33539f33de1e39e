-- What any commit of a step may carry: events, history, journal entries and the model's bill.

local function charge(run, step, bill)
  local payer = run
  while payer do
    payer.usage = payer.usage or {}
    for name, amount in pairs(bill.usage) do payer.usage[name] = (payer.usage[name] or 0) + amount end
    touch(payer)
    payer = payer.parent and find_run(payer.parent)
  end
  for name, amount in pairs(bill.usage) do
    if amount > 0 then count(name, run, amount) end
  end
  for id in pairs(run.budgets or {}) do
    release(step, id)
    for measure, amount in pairs(bill.spent) do redis.call('HINCRBY', key.limit(id), 'spent:' .. measure, amount) end
    freed[id] = true
  end
  -- The rate limit was charged with an estimate.
  if bill.rate_correction and redis.call('EXISTS', key.rate(bill.model)) == 1 then
    redis.call('HINCRBYFLOAT', key.rate(bill.model), 'tokens', bill.rate_correction)
  end
end

local function apply_progress(run, step)
  local progress = args.progress
  save_texts(run)
  -- A commit that is sent again after a lost reply has the same number.
  if step.kind ~= 'dispatch' and progress.number <= (step.commits or 0) then return end
  step.commits = progress.number
  if step.kind == 'dispatch' and not run.started and args.starts then
    run.started = now
    emit(run, 'run_started')
  end
  for _, event in ipairs(progress.events or {}) do
    if event.type == 'model_started' then discard_text(run, step) end  -- The call before failed, and was caught.
    emit(run, event.type, event.step and {id = event.step} or step, event.data, event.node)
    if event.type == 'text_delta' then step.streaming = true end
    if event.type == 'model_finished' then step.streaming = nil end
  end
  for id, entry in pairs(progress.history or {}) do redis.call('HSETNX', key.history(run.space), id, entry) end
  run.head = progress.head or run.head
  for _, entry in ipairs(progress.entries or {}) do
    write_slot(run, step, entry.slot, entry.asked, entry.value)
    step.lost, step.setbacks = nil, nil
  end
  for _, bill in ipairs(progress.bills or {}) do charge(run, step, bill) end
  touch(run, step)
end
