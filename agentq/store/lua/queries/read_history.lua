-- Walks a history back from its head, to its start or else to where it was last replaced. Gives nil if a part is gone.
local schema = require("schema")

return function(space, head, whole)
  local history, id, documents = schema.key.history(space), head, {}
  while id ~= "-" do
    local entry = redis.call("HGET", history, id)
    if not entry then
      return nil
    end
    local previous, mode, start = string.match(entry, "^(%S+) (.) ()")
    table.insert(documents, string.sub(entry, start))
    if mode == "=" and not whole then
      break
    end
    id = previous
  end
  return documents
end
