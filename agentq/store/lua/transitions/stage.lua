-- Stores a page of a conversation that a later script will refer to: a large commit's texts, or a fork's copy.
local numbers = require("numbers")
local records = require("records")
local retention = require("retention")
local schema = require("schema")

local key = schema.key

local UNCLAIMED_COPY_LASTS = 86400000

return function(run_id, is_fork, history, texts)
  local run = records.load_run(run_id)
  if run and not records.has_ended(run) then
    records.save_texts(run, texts)
  elseif is_fork and not run then
    for digest, text in pairs(texts) do
      redis.call("HSET", key.texts(run_id), digest, text)
    end
    for id, entry in pairs(history) do
      redis.call("HSET", key.history(run_id), id, entry)
    end
    retention.expire({ key.history(run_id), key.texts(run_id) }, numbers.now + UNCLAIMED_COPY_LASTS)
  end
end
