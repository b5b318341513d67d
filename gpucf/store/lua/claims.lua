-- A worker's side of the queues. Each of its lanes, which are threads, holds one batch of one
-- namespace, and its other lanes leave that namespace alone meanwhile. A shard is the exception,
-- since it works on a view that no write disturbs.

local MOST_SORTED = 5000
local MOST_PASSED_OVER = 30 -- namespaces whose turn it is

local function lanes_key(worker) return 'gpucf:lanes:' .. worker end

local function sort_into_lines(queue)
  local lines, prefixes = {}, {}
  for _, id in ipairs(call('LPOP', queue_key(queue), MOST_SORTED) or {}) do
    local prefix = call('HGET', job_key(id), 'prefix') or NO_NAMESPACE
    if not lines[prefix] then lines[prefix], prefixes[#prefixes + 1] = {}, prefix end
    table.insert(lines[prefix], id)
  end
  for _, prefix in ipairs(prefixes) do join_line(queue, prefix, 'RPUSH', lines[prefix]) end
end

-- A worker runs one suspect at a time, or a long job would die with the culprit until both failed.
local function is_suspect(id)
  return tonumber(id and call('HGET', job_key(id), 'crashes') or 0) > 1
end

local function note_held(held, prefix, queue, id)
  held.has_suspect = held.has_suspect or is_suspect(id)
  local job = queue == given.bulk_queue and call('HMGET', job_key(id), 'shard', 'computed')
  if not (job and job[1]) then
    held.prefixes[prefix], held.has_bulk = true, held.has_bulk or job
  elseif not job[2] then
    held.computing[prefix] = true
  end
end

-- What a worker's lanes are at work on, and per lane the jobs that it still holds.
local function held_by(worker)
  local held, jobs = { prefixes = {}, computing = {} }, {}
  if call('EXISTS', claims_key(worker)) == 0 then return held, jobs end
  for lane, text in pairs(read_hash(lanes_key(worker))) do
    local batch, ids = cjson.decode(text), {}
    local is_held = call('SMISMEMBER', claims_key(worker), unpack(batch.ids))
    for i, id in ipairs(batch.ids) do
      if is_held[i] == 1 then ids[#ids + 1] = id end
    end
    if #ids > 0 then
      jobs[lane] = ids
      note_held(held, batch.prefix, batch.queue, ids[1])
    else
      call('HDEL', lanes_key(worker), lane)
    end
  end
  return held, jobs
end

local function first_in_line(queue, prefix) return call('LINDEX', line_key(queue, prefix), 0) end

-- A worker runs one bulk job at a time. Only beside a shard does it take a second: any once the
-- shard is computed, and until then those of other namespaces that are not long.
local function may_take(queue, prefix, held, overdue_s)
  if overdue_s then
    local since = call('HGET', job_key(first_in_line(queue, prefix) or ''), 'queued_at')
    if since and clock() - since < overdue_s then return false end
  elseif held.prefixes[prefix] then
    return false
  end
  if held.has_suspect and is_suspect(first_in_line(queue, prefix)) then return false end
  if queue ~= given.bulk_queue then return true end
  if held.has_bulk or held.computing[prefix] then return false end
  local id = next(held.computing) and first_in_line(queue, prefix)
  return not id or call('HGET', job_key(id), 'shard') ~= 'long'
end

local function next_in_turn(queue, held, overdue_s)
  for _, prefix in ipairs(call('LRANGE', turns_key(queue), 0, MOST_PASSED_OVER)) do
    if may_take(queue, prefix, held, overdue_s) then return prefix end
  end
end

local function take_batch(queue, prefix, most)
  local line, now, ids, bytes, work = line_key(queue, prefix), clock(), {}, 0, 0
  for _ = 1, MOST_SORTED do
    local id = #ids < most and bytes < given.most_bytes and work < given.most_work and call('LPOP', line)
    if not id then break end
    local job = call('HMGET', job_key(id), 'status', 'crashes', 'work')
    if job[1] == 'queued' then -- RQ's own tools may have cancelled or deleted it
      -- A job whose worker died runs alone, so that it cannot take others down with it again.
      if job[2] and #ids > 0 then
        call('LPUSH', line, id)
        break
      end
      call('HSET', job_key(id), 'status', 'started', 'started_at', given.now, 'claimed_at', now,
        'worker_name', given.worker, 'origin', queue)
      call('PERSIST', job_key(id))
      -- No expiry here: RQ's own clean-up would fail a job that the leases are about to requeue.
      call('ZADD', 'rq:wip:' .. queue, '+inf', id .. ':' .. given.worker)
      ids[#ids + 1] = id
      bytes, work = bytes + call('HSTRLEN', job_key(id), 'data'), work + (job[3] or 0)
      if job[2] then break end
    end
  end
  call('LREM', turns_key(queue), 1, prefix)
  if call('EXISTS', line) == 1 then call('RPUSH', turns_key(queue), prefix) end
  return ids
end

-- For what is left: any worker, or where this one is at work on it, those that are not.
local function call_for_help(queue, held)
  if call('EXISTS', queue_key(queue), turns_key(queue)) == 0 then return end
  if call('EXISTS', queue_key(queue)) == 1 or next_in_turn(queue, held) then return ring(queue) end
  for _, other in ipairs(workers_for(queue)) do
    if other ~= given.worker and next_in_turn(queue, (held_by(other))) then ring(queue, other) end
  end
end

local function take_next(held)
  for _, queue in ipairs(given.queues) do
    sort_into_lines(queue.name)
    local prefix, ids
    for _ = 1, 10 do -- a line may hold only cancelled jobs
      prefix = next_in_turn(queue.name, held, queue.overdue_s)
      ids = prefix and take_batch(queue.name, prefix, queue.most) or {}
      if #ids > 0 or not prefix then break end
    end
    if #ids > 0 then
      call('SADD', claims_key(given.worker), unpack(ids))
      local batch = { prefix = prefix, queue = queue.name, ids = ids }
      call('HSET', lanes_key(given.worker), given.lane, cjson.encode(batch))
      call('ZADD', LEASES, clock() + given.lease_s, given.worker)
      if queue.name == given.bulk_queue then call('HDEL', job_key(ids[1]), 'computed') end
      note_held(held, prefix, queue.name, ids[1])
      return ids
    end
  end
  return {}
end

function api.claim()
  even_when_full()
  local held, unfinished = held_by(given.worker)
  local ids = unfinished[given.lane] or {} -- left by a lost reply
  if #ids == 0 and call('EXISTS', 'rq:suspended') == 0 then
    ids = take_next(held)
    for _, queue in ipairs(given.served) do call_for_help(queue, held) end
  end
  local jobs, now, meta = {}, clock(), nil
  for _, id in ipairs(ids) do
    local job = call('HMGET', job_key(id), 'data', 'origin', 'queued_at', 'success_callback_name',
      'failure_callback_name', 'stopped_callback_name', 'webhooks', 'wanted_version', 'awaited',
      'awaited_error', 'prefix')
    local hooks = (job[4] or '') .. (job[5] or '') .. (job[6] or '') .. (job[7] or '')
    meta = meta or job[11] and call('HMGET', job[11] .. 'meta', 'format', 'head') or {}
    jobs[#jobs + 1] = {
      id, job[1] or '', job[2] or '', tostring(job[3] and now - job[3] or 0), #hooks,
      tonumber(job[8] or '') or false, job[9] and (job[10] or ''),
      tonumber(meta[1] or 0) == FORMAT_VERSION and meta[2],
    }
  end
  return jobs
end

local function dismiss(worker, crashed)
  for _, id in ipairs(call('SMEMBERS', claims_key(worker))) do
    local queue = unclaim(worker, id)
    if queue then
      if crashed and call('HINCRBY', job_key(id), 'crashes', 1) >= given.most_crashes then
        settle(id, queue, FAILED, given.crash_error, clock())
      else
        push_at_front(id)
      end
    end
  end
  add_up()
  local record = 'rq:worker:' .. worker
  call('ZREM', LEASES, worker)
  call('DEL', record, lanes_key(worker))
  call('SREM', 'rq:workers', record)
  for _, queue in ipairs(given.all_queues) do
    call('SREM', 'rq:workers:' .. queue, record)
    call('DEL', 'gpucf:bell:' .. queue .. ':' .. worker)
  end
end

function api.dismiss()
  even_when_full()
  dismiss(given.worker, given.crashed)
end

-- Jobs that RQ's own tools delete or cancel never end, so nothing else would wake their waiters.
-- Nor must a query go on waiting for a job that has lost all its workers.
local function wake_if_stranded(id, queue)
  local job = call('HMGET', job_key(id), 'status', 'awaited')
  if job[1] ~= 'deferred' or not job[2] then return end
  local awaited = cjson.decode(job[2])
  for i = #awaited, 1, -1 do
    local origin = is_active(awaited[i]) and call('HGET', job_key(awaited[i]), 'origin')
    if origin and (origin == queue or #workers_for(origin) > 0) then return end
  end
  for _, other in ipairs(awaited) do call('SREM', waiters_key(other), id) end
  wake(id, queue)
end

-- Renew this worker's lease and record, and hand back the jobs of workers whose lease ran out.
function api.heartbeat()
  even_when_full()
  local now, record = clock(), 'rq:worker:' .. given.worker
  call('ZADD', LEASES, now + given.lease_s, given.worker)
  for field, value in pairs(given.record) do call('HSET', record, field, value) end
  call('EXPIRE', record, math.ceil(given.lease_s) + 60)
  call('SADD', 'rq:workers', record)
  for _, queue in ipairs(given.queues) do
    call('SADD', 'rq:workers:' .. queue, record)
    call('SADD', 'rq:queues', queue_key(queue))
  end
  local dead = call('ZRANGEBYSCORE', LEASES, '-inf', now)
  for _, worker in ipairs(dead) do dismiss(worker, true) end
  for _, queue in ipairs(given.all_queues) do
    call('ZREMRANGEBYSCORE', 'rq:finished:' .. queue, 0, now)
    call('ZREMRANGEBYSCORE', 'rq:failed:' .. queue, 0, now)
    for _, id in ipairs(call('ZRANDMEMBER', 'rq:deferred:' .. queue, 10) or {}) do
      wake_if_stranded(id, queue)
    end
    for _, entry in ipairs(call('ZRANDMEMBER', 'rq:wip:' .. queue, 10) or {}) do
      -- RQ's own tools delete a started job and leave this, which would count as work for ever.
      local id = string.match(entry, '^[^:]*')
      if call('EXISTS', job_key(id)) == 0 then call('ZREM', 'rq:wip:' .. queue, entry) end
    end
  end
  forget_waiting_if_idle()
  return dead
end
