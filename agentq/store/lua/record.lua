-- Saves the progress of a step that goes on running.
local run, step = held_step()
if not run then return false end

apply_progress(run, step)
return true
