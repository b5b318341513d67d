-- Everything that `gpucf status` shows, read at one moment.

local function failures_in(queue, failures)
  for _, id in ipairs(call('ZREVRANGE', 'rq:failed:' .. queue, 0, given.most_failures - 1)) do
    local job = call('HMGET', job_key(id), 'description', 'ended_at')
    local result = call('XREVRANGE', 'rq:results:' .. id, '+', '-', 'COUNT', 1)[1]
    if job[1] and result then failures[#failures + 1] = { id, job[1], job[2] or '', result[2] } end
  end
end

function api.status()
  local now, meta, run = clock(), read_meta(), read_hash(key('run'))
  local workers, queues, failures = {}, {}, {}
  for _, name in ipairs(call('ZRANGEBYSCORE', LEASES, now, '+inf')) do
    workers[#workers + 1] = call('HGET', 'rq:worker:' .. name, 'gpucf') or nil
  end
  for i, queue in ipairs(given.queues) do
    local oldest = call('LINDEX', queue_key(queue), 0)
    local since = oldest and call('HGET', job_key(oldest), 'queued_at')
    queues[i] = { call('LLEN', queue_key(queue)), tostring(since and now - since or 0) }
    failures_in(queue, failures)
  end
  local running = false
  if is_active(run.job) then
    local pending = run.shards and call('HGET', job_key(run.job), 'pending')
    running = { run.job, tonumber(run.shards or 0), tonumber(pending or 0) }
  end
  return {
    cjson.encode(meta), workers, queues, failures, running,
    call('HGET', 'gpucf:schedules', given.namespace), call('ZSCORE', 'gpucf:due', given.namespace),
    call('ZREVRANGE', 'gpucf:namespaces', 0, given.most_namespaces - 1),
  }
end
