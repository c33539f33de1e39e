-- Raises the caps of the budgets of a run or a batch, which lets the steps in their lines go on.
local amounts = args.amounts

-- A call that is sent again after a lost reply has the same id.
local function raise(id)
  local raised = false
  local repeated = redis.call('HGET', key.limit(id), 'last_top_up') == args.id
  for measure, amount in pairs(amounts) do
    if redis.call('HEXISTS', key.limit(id), 'cap:' .. measure) == 1 then
      if not repeated then redis.call('HINCRBY', key.limit(id), 'cap:' .. measure, amount) end
      redis.call('HSET', key.limit(id), 'last_top_up', args.id)
      raised, freed[id] = true, true
    end
  end
  return raised
end

-- Of several budgets, those with no room are meant.
local full, raised = {}, false
for _, id in ipairs(args.budgets) do
  if not has_room(id) then full[#full + 1] = id end
end
for _, id in ipairs(full[1] and full or args.budgets) do raised = raise(id) or raised end
return raised
