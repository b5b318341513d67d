-- Everything that `gpucf status` shows, read at one moment.

local function failures()
  local found = {}
  for _, id in ipairs(call('ZREVRANGE', 'gpucf:failures', 0, -1)) do
    local job = call('HMGET', job_key(id), 'description', 'ended_at', 'status')
    local result = job[3] == 'failed' and call('XREVRANGE', 'rq:results:' .. id, '+', '-', 'COUNT', 1)[1]
    if result then found[#found + 1] = { id, job[1] or '', job[2] or '', result[2] } end
    if #found == given.most_failures then break end
  end
  return found
end

-- How many jobs wait, and since when.
local function backlog(queue)
  local lists, depth, since = { queue_key(queue) }, 0, clock()
  for i, prefix in ipairs(call('LRANGE', turns_key(queue), 0, -1)) do lists[i + 1] = line_key(queue, prefix) end
  for _, list in ipairs(lists) do
    local oldest = call('LINDEX', list, 0)
    depth = depth + call('LLEN', list)
    since = math.min(since, tonumber(oldest and call('HGET', job_key(oldest), 'queued_at') or since))
  end
  if queue == given.query_queue then -- those that wait for tables
    local parked = 'rq:deferred:' .. queue
    depth = depth + call('ZCARD', parked)
    since = math.min(since, tonumber(call('ZRANGE', parked, 0, 0, 'WITHSCORES')[2] or since))
  end
  return depth, since
end

-- The namespaces that have been behind for long, and are still being written to.
local function lagging(now)
  local found = {}
  local behind = call('ZRANGEBYSCORE', 'gpucf:lagging', '-inf', now - given.longest_lag_s, 'WITHSCORES')
  for i = 1, #behind, 2 do
    local meta = call('HMGET', behind[i] .. 'meta', 'version', 'applied', 'written_at')
    if meta[3] and now - meta[3] < given.longest_lag_s / 2 then
      found[#found + 1] = { behind[i], meta[1] - (meta[2] or 0), tostring(now - behind[i + 1]) }
    end
  end
  return found
end

function api.status()
  local now, meta, run = clock(), read_meta(), read_hash(key('run'))
  local workers, queues = {}, {}
  for _, name in ipairs(call('ZRANGEBYSCORE', LEASES, now, '+inf')) do
    workers[#workers + 1] = call('HGET', 'rq:worker:' .. name, 'gpucf') or nil
  end
  for i, queue in ipairs(given.queues) do
    local depth, since = backlog(queue)
    queues[i] = { depth, tostring(math.max(now - since, 0)) }
  end
  local running = false
  if is_active(run.job) then
    local pending = run.shards and call('HGET', job_key(run.job), 'pending')
    local done = 0
    for field, share in pairs(run) do
      if string.sub(field, 1, 5) == 'done:' then done = done + share end
    end
    running = { run.job, tonumber(run.shards or 0), tonumber(pending or 0), tostring(math.min(done, 1)) }
  end
  local function waits(job) return job ~= run.job and is_active(job) end
  return {
    cjson.encode(meta), workers, queues, failures(), running,
    call('HGET', 'gpucf:schedules', given.namespace), call('ZSCORE', 'gpucf:due', given.namespace),
    call('ZREVRANGE', 'gpucf:namespaces', 0, given.most_namespaces - 1),
    call('EXISTS', 'rq:suspended'), lagging(now),
    tostring(now), call('LRANGE', key('recomputes'), 0, -1), waits(meta.requested) or waits(meta.scheduled),
  }
end
