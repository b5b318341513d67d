-- Jobs, in RQ's own records. RQ's worker cannot claim from two queues atomically, nor many jobs at
-- once, so claims are kept here: a set per worker, valid while that worker's lease is.

local SUCCESSFUL, FAILED = '1', '2' -- rq.results.Result.Type
local LEASES = 'gpucf:leases'

local function job_key(id) return 'rq:job:' .. id end
local function queue_key(queue) return 'rq:queue:' .. queue end
local function claims_key(worker) return 'gpucf:claims:' .. worker end
local function waiters_key(id) return 'gpucf:waiters:' .. id end

local function is_active(id)
  local status = id and call('HGET', job_key(id), 'status')
  return status == 'queued' or status == 'started' or status == 'deferred'
end

-- Idle workers block on the bell, since no command blocks on two queues without popping.
local function ring(queue)
  local bell = 'gpucf:bell:' .. queue
  if call('EXISTS', bell) == 0 then call('RPUSH', bell, 1) end
end

local function push(id, at_front)
  local queue = call('HGET', job_key(id), 'origin')
  if not queue then return end
  call('HSET', job_key(id), 'status', 'queued', 'queued_at', clock())
  call(at_front and 'LPUSH' or 'RPUSH', queue_key(queue), id)
  ring(queue)
end

local function check_room(queue, most)
  if call('LLEN', queue_key(queue)) >= most then
    refuse('Overloaded', 'the queue ' .. queue .. ' already holds ' .. most ..
      ' jobs; add workers or try again later')
  end
end

local function enqueue(job)
  if call('EXISTS', job_key(job.id)) == 1 then return end
  call('HSET', job_key(job.id), 'data', job.data, 'origin', job.queue,
    'description', job.description, 'created_at', job.now, 'enqueued_at', job.now,
    'accepted_at', clock())
  if job.result_ttl then call('HSET', job_key(job.id), 'result_ttl', job.result_ttl) end
  call('SADD', 'rq:queues', queue_key(job.queue))
  push(job.id)
end

-- Take a job from a worker. Returns its queue, or nothing if the worker no longer holds it.
local function unclaim(worker, id)
  if call('SREM', claims_key(worker), id) == 0 then return nil end
  local queue = call('HGET', job_key(id), 'origin')
  if queue then call('ZREM', 'rq:wip:' .. queue, id .. ':' .. worker) end
  return queue
end

-- Park a claimed job until the others have ended. It then runs again.
local function defer(worker, id, others)
  local queue = unclaim(worker, id)
  call('HSET', job_key(id), 'status', 'deferred', 'pending', #others,
    'awaited', cjson.encode(others))
  call('HDEL', job_key(id), 'awaited_error')
  call('ZADD', 'rq:deferred:' .. queue, math.floor(clock()), id)
  for _, other in ipairs(others) do call('SADD', waiters_key(other), id) end
end

local function wake(id, queue)
  call('ZREM', 'rq:deferred:' .. queue, id)
  push(id, true)
end

local function wake_waiters(id, failure)
  local waiters = call('SMEMBERS', waiters_key(id))
  for _, waiter in ipairs(waiters) do
    local job = call('HMGET', job_key(waiter), 'status', 'origin')
    if job[1] == 'deferred' then
      if failure then call('HSET', job_key(waiter), 'awaited_error', failure) end
      if call('HINCRBY', job_key(waiter), 'pending', -1) <= 0 then wake(waiter, job[2]) end
    end
  end
  if #waiters > 0 then call('DEL', waiters_key(id)) end
end

local function note_applied(applies)
  local version, meta = string.match(applies, '^(%d+) (.*)')
  if tonumber(version) > tonumber(call('HGET', meta, 'applied') or 0) then
    call('HSET', meta, 'applied', version)
  end
end

local function settle(id, queue, outcome, payload, now)
  local failed = outcome == FAILED
  local ttl = given.failure_ttl
  if not failed then
    local job = call('HMGET', job_key(id), 'result_ttl', 'applies')
    if job[2] then note_applied(job[2]) end
    local own = tonumber(job[1] or '')
    ttl = (own and own > 0) and math.min(own, given.result_ttl) or given.result_ttl
  end
  call('HSET', job_key(id), 'status', failed and 'failed' or 'finished', 'ended_at', given.now)
  call('XADD', 'rq:results:' .. id, '*', 'type', outcome, 'worker_name', given.worker,
    failed and 'exc_string' or 'return_value', payload)
  call('EXPIRE', job_key(id), ttl)
  call('EXPIRE', 'rq:results:' .. id, ttl)
  call('ZADD', (failed and 'rq:failed:' or 'rq:finished:') .. queue, math.floor(now) + ttl, id)
  wake_waiters(id, failed and payload)
end

function api.submit()
  local meta = given.must_exist and require_meta() or read_meta()
  if call('EXISTS', job_key(given.job.id)) == 0 then check_room(given.job.queue, given.most) end
  enqueue(given.job)
  if given.job.note_version then
    call('HSETNX', job_key(given.job.id), 'wanted_version', meta.version)
  end
end

-- The job's status and data, and how many live workers serve its queue.
function api.inspect()
  if given.prefix then read_meta() end
  local job = call('HMGET', job_key(given.id), 'status', 'origin', 'data')
  local workers = 0
  if job[2] then
    for _, name in ipairs(call('ZRANGEBYSCORE', LEASES, clock(), '+inf')) do
      workers = workers + call('SISMEMBER', 'rq:workers:' .. job[2], 'rq:worker:' .. name)
    end
  end
  return { job[1], workers, given.with_data and job[3] or false }
end
