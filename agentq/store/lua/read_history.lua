-- Walks a history back from its head. Each entry is "<previous id or -> <+ adds, = replaces> <messages>".
local history, id, whole = key.history(args.space), args.head, args.whole

local entries = {}
while id ~= '-' do
  local entry = redis.call('HGET', history, id)
  if not entry then break end
  local previous, mode, start = string.match(entry, '^(%S+) (.) ()')
  entries[#entries + 1] = string.sub(entry, start)
  if mode == '=' and not whole then break end
  id = previous
end
return entries
