-- Stores `texts` in a tenant's memory, unless the run is gone: its step may outlast the erasure of its tenant.
local schema = require("schema")

local key = schema.key

return function(run_id, tenant, texts)
  if redis.call("EXISTS", key.run(run_id)) == 1 then
    for name, value in pairs(texts) do
      redis.call("HSET", key.memory(tenant), name, value)
    end
  end
end
