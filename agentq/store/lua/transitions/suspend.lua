-- Makes a step wait for new children. A dispatcher's commit also moves its cursor.
-- Each child's input comes without the `ending` that they all share.
local child_runs = require("child_runs")
local commits = require("commits")
local events = require("events")
local fan_outs = require("fan_outs")
local journal = require("journal")
local notices = require("notices")
local numbers = require("numbers")
local records = require("records")
local schema = require("schema")
local steps = require("steps")
local windows = require("windows")

local field, now = schema.field, numbers.now

local function sleep(run, child)
  steps.wait(run, child, now + child.timeout, "sleep", "a sleep")
  events.emit(run, "step_waiting", child, { code = child.wait_code, reason = child.reason })
end

local function ask(run, child, question)
  -- A person answers through the top run, whichever descendant asks.
  local top = records.top_of(run)
  -- Child runs number their steps alike, and some servers reuse call ids. No answer may reach another question.
  local id = question.id
  while records.get(top, field.ask(id)) do
    top.renamed_questions = (top.renamed_questions or 0) + 1
    id = question.id .. "-" .. top.renamed_questions + 1
    records.touch(top)
  end
  records.put(top, field.ask(id), records.address(run, child))
  child.ask, child.top = id, top.id
  steps.wait(run, child, child.timeout and now + child.timeout, "person", question.kind .. " " .. id)
  local asked = { id = id, kind = question.kind, name = question.name, for_run = run.id, for_step = child.parent }
  events.emit(top, "asked", top == run and child or nil, asked)
  notices.tell_of_question(top, id)
end

-- Gives the children whose messages are to be sent now.
local function start(run, step, children, in_sequence, ending)
  local ready, previous = {}, nil
  local kind = not in_sequence and children[1] and children[1].step.kind
  local is_fan_out = kind == "tool" or kind == "dispatch"
  for _, new in ipairs(is_fan_out and fan_outs.first_page(run, step, children, ending) or children) do
    local child = new.step
    child.parent, new.input = step.id, new.input .. ending
    if not new.run then
      records.put(run, field.step_input(child.id), new.input)
    end
    if in_sequence and previous then
      previous.next = child.id
      steps.move(run, child, "blocked")
    elseif child.kind == "sleep" then
      sleep(run, child)
    elseif child.kind == "ask" then
      ask(run, child, new.question)
    elseif child.kind == "run" then
      child_runs.start(run, child, new)
    elseif steps.enqueue(run, child, child.kind == "tool" and #children > 1 and not in_sequence and "ahead") then
      table.insert(ready, child)
    end
    previous = child
  end
  return ready
end

local function chord_body(run, step)
  local name = run.agent .. ".dispatch"
  return {
    run = run.id,
    step = step.id,
    kind = "dispatch",
    name = name,
    queue = run.queue,
    priority = step.priority,
    stamp = now,
  }
end

return function(commit, texts, children, in_sequence, cursor, visit, ending)
  local run, step = commits.target(commit)
  if not run then
    return "refused"
  elseif visit and run.visits >= run.max_steps then
    return "out_of_steps"
  end
  commits.mark_started(run, step)
  commits.apply(run, step, commit.progress, texts)
  steps.move(run, step, "blocked")
  step.pending, step.loose, step.lost, step.resumed = #children, nil, nil, true
  -- For the body of a chord. Any other message gets its priority when it is sent.
  step.priority = #children > 1 and windows.priority_of(run, step) or windows.class_of(run)
  if step.id == records.ROOT then
    step.caps = nil -- A batch's window counts an item only until it starts.
  end
  if cursor then
    journal.clear(run, step)
    records.put(run, field.step_input(step.id), cursor)
  end
  if visit then
    run.visits = run.visits + 1
    if step.id == records.ROOT then
      records.put(run, field.checkpoint(visit), cursor)
    end
  end

  local ready = start(run, step, children, in_sequence, ending)
  if #children == 0 then
    steps.wake(run, step)
  end
  -- One chord, for the calls that are ready. If some are not, it will finish before the fan-out does.
  local body = #ready > 1 and ready[1].kind == "tool" and chord_body(run, step) or nil
  step.loose = #ready < #children or nil
  for _, child in ipairs(ready) do
    steps.send(run, child, body)
  end
  return "suspended"
end
