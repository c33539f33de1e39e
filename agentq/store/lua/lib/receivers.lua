-- Webhooks may take only a part of a queue's slots, and one receiver only a part of that.
local numbers = require("numbers")
local schema = require("schema")

local receivers = {}

local SHARE_OF_ALL, SHARE_OF_ONE = 1 / 2, 1 / 8
local slots_by_queue

local function count_slots()
  local counted = {}
  for _, stored in ipairs(redis.call("HVALS", schema.key.workers())) do
    local presence = cjson.decode(stored)
    if numbers.now - presence.seen < presence.lease then
      for queue in string.gmatch(presence.queues, "%S+") do
        counted[queue] = (counted[queue] or 0) + presence.concurrency
      end
    end
  end
  return counted
end

function receivers.of(url)
  return redis.sha1hex(string.lower(string.match(url, "^%a+://([^/?]*)")))
end

function receivers.slots(queue)
  slots_by_queue = slots_by_queue or count_slots()
  return slots_by_queue[queue] or 1
end

function receivers.caps(step)
  local slots = receivers.slots(step.queue)
  return {
    [schema.limit.webhooks(step.queue)] = math.ceil(slots * SHARE_OF_ALL),
    [schema.limit.receiver(step.queue, step.receiver)] = math.ceil(slots * SHARE_OF_ONE),
  }
end

return receivers
