-- Walks a page of a history back from `head`, towards its start or else to where it was last replaced.
-- Gives nil if a part is gone.
local schema = require("schema")

local PAGE, PAGE_BYTES = 2000, 1000000

return function(space, head, whole, most)
  local history, id, entries, bytes = schema.key.history(space), head, {}, 0
  while id ~= "-" do
    if #entries == (most or PAGE) or bytes > PAGE_BYTES then
      return { entries = entries, next = id }
    end
    local entry = redis.call("HGET", history, id)
    if not entry then
      return nil
    end
    table.insert(entries, entry)
    bytes = bytes + #entry
    local previous, mode = string.match(entry, "^(%S+) (.)")
    id = (whole or mode ~= "=") and previous or "-"
  end
  return { entries = entries }
end
