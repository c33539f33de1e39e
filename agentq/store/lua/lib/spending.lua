-- Tells the webhooks when steps wait for a budget that is spent, and not merely reserved by calls in flight.
local limits = require("limits")
local lines = require("lines")
local notices = require("notices")
local records = require("records")
local schema = require("schema")

local key, field = schema.key, schema.field
local spending = {}

-- For a budget with a line. They are told once for each size that it has had.
function spending.tell_if_spent(id)
  local tokens, microdollars, told =
    unpack(redis.call("HMGET", key.limit(id), field.cap("tokens"), field.cap("microdollars"), field.told()))
  local size = (tokens or "") .. " " .. (microdollars or "")
  local first = told ~= size and limits.is_spent(id) and lines.first(id)
  if not first then
    return
  end
  redis.call("HSET", key.limit(id), field.told(), size)
  local top = records.top_of(first.run)
  local whose = top.batch and id == schema.limit.batch_budget(top.batch) and "batch" or "run"
  notices.tell_webhooks(top, whose .. ".budget_spent", { status = "waiting" })
end

return spending
