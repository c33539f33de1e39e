-- Ends the whole run on a step's word. After a failure the step stays, with its journal, for a retry.
local run, step = held_step()
if not run then return false end

apply_progress(run, step)
end_run(run, args.status, args.output or args.error)
return true
