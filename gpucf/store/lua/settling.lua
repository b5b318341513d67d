-- How a job ends.

local SUCCESSFUL, FAILED, REFUSED = '1', '2', '3' -- the first two are rq.results.Result.Type
local FAILURES, LAGGING = 'gpucf:failures', 'gpucf:lagging'
local MOST_FAILURES_LISTED = 100

-- A job of writes names the last version that it applies. Its callers wait for a notice.
local function note_applied(id, applies, succeeded)
  local version, prefix = string.match(applies, '^(%d+) (.*)meta$')
  local meta = call('HMGET', prefix .. 'meta', 'applied', 'version')
  if not meta[2] then return end
  if succeeded and tonumber(version) > tonumber(meta[1] or 0) then
    call('HSET', prefix .. 'meta', 'applied', version)
    if version == meta[2] then
      call('ZREM', LAGGING, prefix)
    else -- the next write came after this job had been claimed
      call('ZADD', LAGGING, call('HGET', job_key(id), 'claimed_at') or clock(), prefix)
    end
  end
  call('XADD', 'gpucf:applied:' .. prefix, 'MAXLEN', 1, '*', 'version', version)
  call('EXPIRE', 'gpucf:applied:' .. prefix, 5)
end

-- A new stream reserves a whole node. A copy of it takes only what it holds.
local function add_result(id, outcome, payload)
  local stream = 'rq:results:' .. id
  local draft = #payload < STREAM_NODE_BYTES and call('EXISTS', stream) == 0 and 'gpucf:draft'
  call('XADD', draft or stream, '*', 'type', outcome == SUCCESSFUL and SUCCESSFUL or FAILED,
    'worker_name', given.worker, outcome == SUCCESSFUL and 'return_value' or 'exc_string', payload)
  if draft then
    call('COPY', draft, stream)
    call('DEL', draft)
  end
end

-- Sums for the jobs that one call settles, so that each need not update the shared counts.
local pooled, ended = {}, {}

local function add_up()
  for pool, bytes in pairs(pooled) do
    call('EXPIRE', pool, math.max(given.result_ttl, given.failure_ttl))
    charge(pool, bytes)
  end
  for prefix, sums in pairs(ended) do count_waiting(prefix, -sums[1], -sums[2]) end
  pooled, ended = {}, {}
end

local function keep_result(id, queue, outcome, payload, now, prefix, own_ttl)
  local bytes = #payload + call('HSTRLEN', job_key(id), 'data') + JOB_OVERHEAD
  if outcome == SUCCESSFUL and bytes > SMALLEST_BUDGET / 4 then
    add_up()
    if bytes > budget() or not shrink_to(budget() - bytes) then
      outcome, payload, bytes = FAILED, given.no_room_error, bytes - #payload
    end
  end
  local state = outcome == SUCCESSFUL and 'finished' or 'failed'
  local ttl = outcome == SUCCESSFUL and given.result_ttl or given.failure_ttl
  local is_awaited = own_ttl and own_ttl > 0 and outcome ~= FAILED
  if is_awaited then ttl = math.min(own_ttl, ttl) end
  call('HSET', job_key(id), 'status', state, 'ended_at', given.now)
  if outcome ~= SUCCESSFUL then -- RQ's tools may queue it again
    call('HDEL', job_key(id), 'bytes', 'crashes', 'awaited', 'awaited_error', 'wanted_version')
  end
  add_result(id, outcome, payload)
  call('EXPIRE', job_key(id), ttl)
  call('EXPIRE', 'rq:results:' .. id, ttl)
  call('ZADD', 'rq:' .. state .. ':' .. queue, math.floor(now) + ttl, id)
  if outcome == FAILED then
    call('ZADD', FAILURES, now, id)
    call('ZREMRANGEBYRANK', FAILURES, 0, -MOST_FAILURES_LISTED - 1)
  end
  -- A pool is emptied from its head, so its results must expire in the order in which they came.
  local kind = outcome == SUCCESSFUL and 'gpucf:results:' or 'gpucf:errors:'
  local pool = (is_awaited and AWAITED or kind) .. prefix
  call('RPUSH', pool, string.format('%.2f %d %d %s', now, now + ttl + 1, bytes, id))
  pooled[pool] = (pooled[pool] or 0) + bytes
end

-- `add_up` must follow. The id of a job of writes says when it is done, so it leaves no record.
local function settle(id, queue, outcome, payload, now)
  local job = call('HMGET', job_key(id), 'result_ttl', 'applies', 'prefix', 'bytes')
  local prefix, succeeded = job[3] or NO_NAMESPACE, outcome == SUCCESSFUL
  if job[4] then
    local sums = ended[prefix] or { 0, 0 }
    ended[prefix] = { sums[1] + 1, sums[2] + job[4] }
  end
  if job[2] then note_applied(id, job[2], succeeded) end
  if succeeded and job[1] == '0' and job[2] and call('EXISTS', job_key(id) .. ':dependents') == 0 then
    call('DEL', job_key(id), 'rq:results:' .. id)
  else
    keep_result(id, queue, outcome, payload, now, prefix, tonumber(job[1] or ''))
  end
  wake_waiters(id, not succeeded and payload)
end

-- ARGV goes on with (id, outcome, payload) per job. Returns how many of the worker's queues hold
-- jobs, and then the jobs that have RQ dependents.
function api.finish()
  even_when_full()
  local now, reply = clock(), { 0 }
  shrink_to(budget())
  for i = 3, #ARGV, 3 do
    local id = ARGV[i]
    local queue = unclaim(given.worker, id)
    if queue then settle(id, queue, ARGV[i + 1], ARGV[i + 2], now) end
    if call('EXISTS', job_key(id) .. ':dependents') == 1 and not is_active(id) then
      reply[#reply + 1] = id
    end
  end
  add_up()
  for _, queue in ipairs(given.served) do
    reply[1] = reply[1] + math.min(call('EXISTS', queue_key(queue), turns_key(queue)), 1)
  end
  return reply
end
