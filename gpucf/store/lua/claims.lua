-- A worker's side of the queues.

local function take_batch(queue, most)
  local ids, bytes = {}, 0
  while #ids < most and bytes < given.most_bytes do
    local id = call('LPOP', queue_key(queue))
    if not id then break end
    local size = call('HSTRLEN', job_key(id), 'data')
    if size > 0 then
      -- A job whose worker died runs alone, so that it cannot take others down with it again.
      local alone = call('HEXISTS', job_key(id), 'crashes') == 1
      if alone and #ids > 0 then
        call('LPUSH', queue_key(queue), id)
        break
      end
      call('HSET', job_key(id), 'status', 'started', 'started_at', given.now,
        'worker_name', given.worker, 'origin', queue)
      call('PERSIST', job_key(id))
      -- No expiry here: RQ's own clean-up would fail a job that the leases are about to requeue.
      call('ZADD', 'rq:wip:' .. queue, '+inf', id .. ':' .. given.worker)
      call('SADD', claims_key(given.worker), id)
      ids[#ids + 1], bytes = id, bytes + size
      if alone then break end
    end
  end
  return ids
end

function api.claim()
  local ids = call('SMEMBERS', claims_key(given.worker)) -- any left by a lost reply
  if #ids == 0 and call('EXISTS', 'rq:suspended') == 0 then
    for _, queue in ipairs(given.queues) do
      if #ids == 0 then ids = take_batch(queue.name, queue.most) end
      if call('LLEN', queue_key(queue.name)) > 0 then ring(queue.name) end
    end
    if #ids > 0 then call('ZADD', LEASES, clock() + given.lease_s, given.worker) end
  end
  local jobs = {}
  for _, id in ipairs(ids) do
    local job = call('HMGET', job_key(id), 'data', 'origin', 'queued_at', 'success_callback_name',
      'failure_callback_name', 'stopped_callback_name', 'webhooks')
    local hooks = (job[4] or '') .. (job[5] or '') .. (job[6] or '') .. (job[7] or '')
    local waited = job[3] and clock() - job[3] or 0
    jobs[#jobs + 1] = { id, job[1] or '', job[2] or '', tostring(waited), #hooks }
  end
  return jobs
end

-- ARGV goes on with (id, outcome, payload) per job. Returns the jobs that have RQ dependents.
function api.finish()
  local now, with_dependents = clock(), {}
  for i = 3, #ARGV, 3 do
    local id = ARGV[i]
    local queue = unclaim(given.worker, id)
    if queue then settle(id, queue, ARGV[i + 1], ARGV[i + 2], now) end
    if call('EXISTS', job_key(id) .. ':dependents') == 1 and not is_active(id) then
      with_dependents[#with_dependents + 1] = id
    end
  end
  return with_dependents
end

local function dismiss(worker, crashed)
  for _, id in ipairs(call('SMEMBERS', claims_key(worker))) do
    local queue = unclaim(worker, id)
    if queue then
      if crashed and call('HINCRBY', job_key(id), 'crashes', 1) >= given.most_crashes then
        settle(id, queue, FAILED, given.crash_error, clock())
      else
        push(id, true)
      end
    end
  end
  local record = 'rq:worker:' .. worker
  call('ZREM', LEASES, worker)
  call('DEL', record)
  call('SREM', 'rq:workers', record)
  for _, queue in ipairs(given.all_queues) do call('SREM', 'rq:workers:' .. queue, record) end
end

function api.dismiss()
  even_when_full()
  dismiss(given.worker, given.crashed)
end

-- Jobs that RQ's own tools delete or cancel never end, so nothing else would wake their waiters.
local function wake_if_stranded(id, queue)
  local job = call('HMGET', job_key(id), 'status', 'awaited')
  if job[1] ~= 'deferred' or not job[2] then return end
  local awaited = cjson.decode(job[2])
  for i = #awaited, 1, -1 do
    if is_active(awaited[i]) then return end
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
  end
  return dead
end
