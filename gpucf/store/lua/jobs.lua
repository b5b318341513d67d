-- Jobs, in RQ's own records. RQ's worker cannot claim from two queues atomically, nor many jobs at
-- once, so claims are kept here: a set per worker, valid while that worker's lease is.
-- Workers sort RQ's queues into a line per namespace, and the lines take turns. A namespace is
-- known here by the prefix of its keys.

local WAITING = 'gpucf:waiting'
local NO_NAMESPACE = '-' -- of jobs that RQ's own tools enqueued
local JOB_OVERHEAD = 1500 -- bytes

local function job_key(id) return 'rq:job:' .. id end
local function queue_key(queue) return 'rq:queue:' .. queue end
local function turns_key(queue) return 'gpucf:turns:' .. queue end
local function line_key(queue, prefix) return 'gpucf:line:' .. queue .. ':' .. prefix end
local function claims_key(worker) return 'gpucf:claims:' .. worker end
local function waiters_key(id) return 'gpucf:waiters:' .. id end

local function is_active(id)
  local status = id and call('HGET', job_key(id), 'status')
  return status == 'queued' or status == 'started' or status == 'deferred'
end

-- The live ones.
local function workers_for(queue)
  local names = {}
  for _, name in ipairs(call('ZRANGEBYSCORE', LEASES, clock(), '+inf')) do
    if call('SISMEMBER', 'rq:workers:' .. queue, 'rq:worker:' .. name) == 1 then
      names[#names + 1] = name
    end
  end
  return names
end

-- Idle workers block on bells, since no command blocks on two queues without popping.
local function ring(queue, worker)
  local bell = 'gpucf:bell:' .. queue .. (worker and ':' .. worker or '')
  if call('EXISTS', bell) == 0 then call('RPUSH', bell, 1) end
end

local function join_line(queue, prefix, command, ids)
  if call(command, line_key(queue, prefix), unpack(ids)) == #ids then
    call('RPUSH', turns_key(queue), prefix)
  end
end

local function push_at_front(id)
  local job = call('HMGET', job_key(id), 'origin', 'prefix')
  if not job[1] then return end
  call('HSET', job_key(id), 'status', 'queued', 'queued_at', clock())
  join_line(job[1], job[2] or NO_NAMESPACE, 'LPUSH', { id })
  ring(job[1])
end

-- Further arguments are fields of the job and their values.
local function enqueue(job, ...)
  local now = clock()
  call('HSET', job_key(job.id), 'data', job.data, 'origin', job.queue, 'prefix', given.prefix,
    'description', job.description, 'created_at', job.now, 'enqueued_at', job.now,
    'accepted_at', now, 'queued_at', now, 'status', 'queued', ...)
  call('SADD', 'rq:queues', queue_key(job.queue))
  call('RPUSH', queue_key(job.queue), job.id)
  ring(job.queue)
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
  if not queue then return end
  call('HSET', job_key(id), 'status', 'deferred', 'pending', #others,
    'awaited', cjson.encode(others))
  call('HDEL', job_key(id), 'awaited_error')
  call('ZADD', 'rq:deferred:' .. queue, math.floor(clock()), id)
  for _, other in ipairs(others) do call('SADD', waiters_key(other), id) end
end

local function wake(id, queue)
  call('ZREM', 'rq:deferred:' .. queue, id)
  push_at_front(id)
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

-- The submitted jobs that have yet to end, and their bytes.
local function count_waiting(prefix, jobs, bytes)
  call('HINCRBY', WAITING, 'bytes', bytes)
  call('HINCRBY', WAITING, prefix .. 'bytes', bytes)
  if call('HINCRBY', WAITING, prefix, jobs) <= 0 then call('HDEL', WAITING, prefix, prefix .. 'bytes') end
end

-- Jobs that RQ's own tools delete or cancel are still counted, until there is no job at all.
local function forget_waiting_if_idle()
  for _, queue in ipairs(given.all_queues) do
    local keys = { queue_key(queue), turns_key(queue), 'rq:wip:' .. queue, 'rq:deferred:' .. queue }
    if call('EXISTS', unpack(keys)) > 0 then return false end
  end
  return call('DEL', WAITING) == 1
end

-- Each namespace may fill half of the room that the others leave.
local function has_place(bytes)
  local waiting = call('HMGET', WAITING, given.prefix, given.prefix .. 'bytes', 'bytes')
  local jobs, own, all = tonumber(waiting[1] or 0), tonumber(waiting[2] or 0), tonumber(waiting[3] or 0)
  if all + bytes > SMALLEST_BUDGET / 2 and clock() > room('measured_at', 0) + 5 then return nil end
  if jobs < given.most and (all + bytes <= SMALLEST_BUDGET / 2 or own + bytes <= (budget() - all + own) / 2) then
    return true
  end
  if forget_waiting_if_idle() then return has_place(bytes) end
  if jobs == 0 then refuse('Overloaded', 'Redis has no room for this query; raise its maxmemory') end
  refuse('Overloaded', jobs .. ' jobs of this namespace are waiting already; add workers or try again later')
end

-- Returns nothing if the room must be measured first.
function api.submit()
  local meta, job = given.must_exist and require_meta() or read_meta(), given.job
  refuse_while_dropped(meta)
  if call('EXISTS', job_key(job.id)) == 1 then return 1 end
  local bytes = #job.data + JOB_OVERHEAD
  require_room(bytes)
  if not has_place(bytes) then return false end
  enqueue(job, 'wanted_version', meta.version, 'bytes', bytes, 'work', job.work or 0,
    unpack(job.result_ttl and { 'result_ttl', job.result_ttl } or {}))
  count_waiting(given.prefix, 1, bytes)
  if job.is_recompute and meta.format then call('HSET', key('meta'), 'requested', job.id) end
  return 1
end

-- The job's status and data, how many live workers serve its queue, the version up to which the
-- namespace's writes are applied, and the latest notice of that.
function api.inspect()
  local applied = read_meta().applied
  local job = call('HMGET', job_key(given.id), 'status', 'origin', 'data')
  local notice = call('XREVRANGE', 'gpucf:applied:' .. given.prefix, '+', '-', 'COUNT', 1)[1]
  return {
    job[1], job[2] and #workers_for(job[2]) or 0, given.with_data and job[3] or false,
    tonumber(applied or 0), notice and notice[1] or '0',
  }
end
