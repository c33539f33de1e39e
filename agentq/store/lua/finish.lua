-- Ends a step with its result.
local run, step = held_step()
if not run then return false end

apply_progress(run, step)
discard_text(run, step)
if step.claimed then
  local seconds, bucket = (now - step.claimed) / 1000, '+Inf'
  for _, bound in ipairs({600, 120, 30, 10, 3, 1, 0.3, 0.1, 0.03}) do
    if seconds <= bound then bucket = bound end
  end
  count('steps:' .. step.kind .. ':' .. bucket, run)
  count('step_seconds:' .. step.kind, run, seconds)
end
complete(run, step, args.result, args.in_chord)
return true
