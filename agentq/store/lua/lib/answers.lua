-- Ends the wait of a step that asks a person.
local events = require("events")
local records = require("records")
local schema = require("schema")
local steps = require("steps")

local answers = {}

-- `value` is the answer as JSON, and `told` the data of the event that the top run gets.
function answers.give(top, run, step, value, told)
  events.emit(top, "answered", top == run and step or nil, told)
  local question = records.get(run, schema.field.step_input(step.id))
  local data = string.sub(cjson.encode(told), 2)
  events.emit(run, "_answer", step, '{"record":{"question":' .. question .. ',"answer":' .. value .. "},\r" .. data)
  if value ~= "null" and string.match(step.asked, "^approval ") then
    -- An approval is of the values that were shown, which a deploy may change before the call runs.
    value = '{"question":' .. question .. "," .. string.sub(value, 2)
  end
  steps.complete(run, step, value)
end

return answers
