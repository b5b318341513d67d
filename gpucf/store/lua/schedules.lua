-- Periodic recomputes.

local DUE, SCHEDULES = 'gpucf:due', 'gpucf:schedules'

-- With no schedule, the stored one goes.
local function set_schedule(schedule, due)
  if call('HGET', SCHEDULES, given.namespace) == schedule then
    return -- setting it again at every start must not put it off
  elseif schedule then
    call('HSET', SCHEDULES, given.namespace, schedule)
    call('ZADD', DUE, due, given.namespace)
  else
    call('HDEL', SCHEDULES, given.namespace)
    call('ZREM', DUE, given.namespace)
  end
end

function api.schedule()
  refuse_while_dropped(read_meta())
  set_schedule(given.schedule, given.due)
end

-- The time, then (namespace, schedule, time due) for each schedule that is due.
function api.due()
  local reply, due = { tostring(clock()) }, call('ZRANGEBYSCORE', DUE, '-inf', clock(), 'WITHSCORES')
  for i = 1, #due, 2 do reply[#reply + 1] = { due[i], call('HGET', SCHEDULES, due[i]), due[i + 1] } end
  return reply
end

-- Of the workers that saw a schedule fall due, the first moves it on and enqueues the recompute.
function api.fire()
  if call('ZSCORE', DUE, given.namespace) ~= given.was_due then return false end
  local meta = read_meta()
  call('ZADD', DUE, given.due, given.namespace)
  local unchanged = meta.generation and cjson.decode(meta.generation).version == meta.version
    and not cjson.decode(meta.settings).retention -- under which time alone changes the data
  if not meta.format or unchanged or is_active(meta.scheduled) then return false end
  enqueue(given.job)
  call('HSET', key('meta'), 'scheduled', given.job.id)
  return 1
end
