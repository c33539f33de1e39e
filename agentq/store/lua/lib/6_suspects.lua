-- A step that has been lost twice may be what kills its workers, so each worker runs one such step at a time.

local function is_suspect(step) return (step.lost or 0) >= 2 end

-- Gives true if the step must wait for a worker that runs no other. Otherwise this worker's one place is the step's.
local function sets_suspect_aside(run, step, worker, lease_time)
  if not is_suspect(step) then return false end
  local other = redis.call('GET', key.suspect(worker))
  local rival = other and select(2, find_step(other))
  if rival and rival ~= step and rival.token and rival.worker == worker and is_suspect(rival) then
    wait(run, step, now + math.floor(lease_time / 4), 'suspect', 'a worker that runs no other suspect step')
    return true
  end
  redis.call('SET', key.suspect(worker), address(run, step), 'PX', (step.timeout or 0) + 2 * lease_time)
  return false
end
