-- A tree of runs has one set of secrets, which its top keeps, encrypted, until it ends and its `on_end` hooks have run.
local records = require("records")
local schema = require("schema")

local key, field = schema.key, schema.field
local secrets = {}

local SAMPLE = 100

local function remove(id)
  redis.call("HDEL", key.run(id), field.secrets())
  redis.call("SREM", key.with_secrets(), id)
end

function secrets.drop(run)
  if run.has_secrets then
    remove(run.id)
    run.has_secrets = nil
    records.touch(run)
  end
end

-- With no token, the run has no secrets from now on.
function secrets.keep(run, token)
  secrets.drop(run)
  if token then
    records.put(run, field.secrets(), token)
    redis.call("SADD", key.with_secrets(), run.id)
    run.has_secrets = true
    records.touch(run)
  end
end

function secrets.of(run)
  local top = records.top_of(run)
  return top.has_secrets and records.get(top, field.secrets()) or nil
end

-- Older code ends a run and leaves its secrets. So each sweep looks for those of ended runs, in a sample.
function secrets.drop_left_over()
  local ids = redis.call("SRANDMEMBER", key.with_secrets(), SAMPLE)
  if #ids == 0 then
    return
  end
  local is_listed_as_open = {}
  for _, status in ipairs({ "queued", "running", "waiting" }) do
    for place, score in ipairs(redis.call("ZMSCORE", key.index(schema.index.status(status)), unpack(ids))) do
      is_listed_as_open[place] = is_listed_as_open[place] or score
    end
  end
  for place, id in ipairs(ids) do
    if not is_listed_as_open[place] then
      local run, newer = records.find_run(id)
      if not newer and (not run or records.has_ended(run) and not run.owed_end_hooks) then
        remove(id)
      end
    end
  end
end

return secrets
