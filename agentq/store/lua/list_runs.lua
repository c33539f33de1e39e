-- One page of the runs that are in every given index, newest first. It reads a bounded part of the smallest index.
local indexes, limit, before = args.indexes, args.limit, args.before

table.sort(indexes, function(a, b) return redis.call('ZCARD', key.index(a)) < redis.call('ZCARD', key.index(b)) end)
local most = #indexes == 1 and limit or math.max(limit, 1000)
local scanned = redis.call(
  'ZRANGE', key.index(indexes[1]), before and '(' .. before or '+inf', '-inf', 'BYSCORE', 'REV', 'LIMIT', 0, most + 1, 'WITHSCORES')

local records = {}
for i = 1, #scanned, 2 do
  if #records == limit or i > most * 2 then return {records = records, next = scanned[i - 1]} end
  local matches = true
  for n = 2, #indexes do matches = matches and redis.call('ZSCORE', key.index(indexes[n]), scanned[i]) end
  if matches then records[#records + 1] = find_run(scanned[i]) end
end
return {records = records}
