-- Dropping a namespace. Its `meta` becomes a tombstone, which has no format and so reads as an
-- unknown namespace. Short steps then sweep up the rest. The tombstone says how far they have got,
-- so anyone can take the next.

local DROPPING = 'gpucf:dropping'
local KEYS_PER_STEP = 1000
local REGISTRIES = { 'deferred', 'finished', 'failed', 'canceled', 'scheduled' }

-- A name is percent-encoded in its prefix, so no other namespace's keys begin or end with that.
local function is_own(name)
  local prefix = given.prefix
  if string.sub(name, 1, #prefix) == prefix then return name ~= key('meta') end
  return string.sub(name, 1, 6) == 'gpucf:' and string.sub(name, -#prefix) == prefix
end

local function drop_job_if_own(id)
  local job = redis.pcall('HMGET', job_key(id), 'prefix', 'origin', 'worker_name', 'description')
  local prefix, queue, worker, description = job[1], job[2], job[3], job[4]
  if not (queue and given.is_queue[queue]) then return end
  if prefix then
    if prefix ~= given.prefix then return end
  elseif string.match(description or '', '^%l+ in (.*)') == given.namespace then -- of format 1
    call('LREM', line_key(queue, NO_NAMESPACE), 1, id)
    if call('EXISTS', line_key(queue, NO_NAMESPACE)) == 0 then call('LREM', turns_key(queue), 0, NO_NAMESPACE) end
  else
    return
  end
  if worker then unclaim(worker, id) end -- so that its worker records no result
  for _, registry in ipairs(REGISTRIES) do call('ZREM', 'rq:' .. registry .. ':' .. queue, id) end
  call('ZREM', FAILURES, id)
  call('UNLINK', job_key(id), job_key(id) .. ':dependents', 'rq:results:' .. id, waiters_key(id))
end

local function drop_lines()
  for queue in pairs(given.is_queue) do
    call('UNLINK', line_key(queue, given.prefix))
    call('LREM', turns_key(queue), 0, given.prefix)
  end
end

-- Each takes a cursor, and returns the next one or '0' at its end.
local phases = {}

-- Taking jobs out of a shared queue one by one would read all of it each time.
function phases.queues()
  local cursor = '0'
  for queue in pairs(given.is_queue) do
    if call('LLEN', queue_key(queue)) > MOST_SORTED then cursor = '1' end
    sort_into_lines(queue)
  end
  drop_lines()
  return cursor
end

function phases.keys(cursor)
  local page = call('SCAN', cursor, 'COUNT', KEYS_PER_STEP)
  for _, name in ipairs(page[2]) do
    local id = string.match(name, '^rq:job:([^:]+)$')
    if id then drop_job_if_own(id) elseif is_own(name) then call('UNLINK', name) end
  end
  drop_lines() -- a job that ends may have woken others
  return page[1]
end

function phases.pools(cursor)
  local page = call('ZSCAN', POOLS, cursor, 'COUNT', KEYS_PER_STEP)
  for i = 1, #page[2], 2 do
    if is_own(page[2][i]) then drop_pool(page[2][i]) end
  end
  return page[1]
end

local NEXT_PHASE = { queues = 'keys', keys = 'pools' }

local function finish()
  local waiting = call('HMGET', WAITING, given.prefix, given.prefix .. 'bytes')
  if waiting[1] then count_waiting(given.prefix, 0 - waiting[1], 0 - waiting[2]) end
  for _, worker in ipairs(call('ZRANGE', LEASES, 0, -1)) do
    for lane, batch in pairs(read_hash(lanes_key(worker))) do
      if cjson.decode(batch).prefix == given.prefix then call('HDEL', lanes_key(worker), lane) end
    end
  end
  call('DEL', key('meta'))
  call('ZREM', DROPPING, given.namespace)
end

-- From here on, nothing of the namespace can be read, and no worker's attempt at it is current.
function api.drop()
  if read_meta().dropping then return end
  even_when_full()
  call('UNLINK', key('meta'), key('log'), key('run'), key('evidence'), key('items'),
    key('items:unmerged'), key('hidden'))
  void_all_lists(2 ^ 53)
  call('HSET', key('meta'), 'dropping', 'queues', 'cursor', '0')
  call('ZADD', DROPPING, clock(), given.namespace)
  set_schedule()
  for _, set in ipairs({ 'gpucf:namespaces', ERASURES }) do call('ZREM', set, given.namespace) end
  for _, set in ipairs({ UNTRIMMED, LAGGING }) do call('ZREM', set, given.prefix) end
end

-- Returns whether there is more to do.
function api.sweep_dropped()
  local phase, cursor = unpack(call('HMGET', key('meta'), 'dropping', 'cursor'))
  even_when_full()
  if not phase then return call('ZREM', DROPPING, given.namespace) and false end
  cursor = phases[phase](cursor)
  if cursor == '0' then phase = NEXT_PHASE[phase] end
  if not phase then return finish() end
  call('HSET', key('meta'), 'dropping', phase, 'cursor', cursor)
  return 1
end
