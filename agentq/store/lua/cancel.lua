-- Cancels a run and its child runs. Gives its status afterwards.
local run = load_run(args.run)
if not run then return end

end_run(run, 'cancelled', {code = 'cancelled', message = args.reason})
return run.status
