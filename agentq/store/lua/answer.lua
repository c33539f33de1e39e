-- Answers a pending approval, question or interrupt. Only the first answer counts.
local id, answer = args.id, args.answer

local top = load_run(args.run)
local at = top and get(top, 'ask:' .. id)
if not at then return 'unknown' end
local run, step = find_step(at)
if not step or step.state ~= 'waiting' then return 'closed' end

save_texts(run)
put(top, 'answered:' .. id, args.digest)
emit(top, 'answered', top == run and step or nil, {id = id})
complete(run, step, answer)
touch(top)
return 'answered'
