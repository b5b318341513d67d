-- The work that nobody asks for: compactions, and the erasure of deleted users.

local PAUSE_AFTER_FAILURE_S = 60

local function snapshot_version(meta)
  return tonumber(string.match(meta.snapshot_position or '0', '%d+'))
end

-- Returns the job's id. With no bulk worker alive, a worker for queries does it.
local function compact(meta, is_urgent)
  local job, id = given.compaction, meta.compaction
  local queue = job.queue
  if #workers_for(queue) == 0 and #workers_for(given.other_queue) > 0 then queue = given.other_queue end
  local last = call('HMGET', job_key(id or ''), 'status', 'accepted_at', 'origin')
  even_when_full()
  local is_waiting = last[1] == 'queued' or last[1] == 'deferred'
  if is_waiting and last[3] ~= queue and #workers_for(last[3]) == 0 then
    call('LREM', queue_key(last[3]), 1, id)
    call('HSET', job_key(id), 'origin', queue)
    wake(id, last[3])
  end
  if is_active(id) then return id end
  local failed_at = last[1] == 'failed' and (call('ZSCORE', 'gpucf:failures', id) or last[2])
  local has_just_failed = failed_at and clock() - failed_at < PAUSE_AFTER_FAILURE_S
  if not is_urgent and (has_just_failed or clock() < tonumber(meta.compact_after or 0)) then return end
  job.queue = queue
  enqueue(job)
  call('HSET', key('meta'), 'compaction', job.id)
  return job.id
end

-- ARGV goes on with claimed jobs, which are to wait for it.
function api.request_compaction()
  local id = compact(require_meta(), #ARGV > 2)
  for i = 3, #ARGV do defer(given.worker, ARGV[i], { id }) end
end

-- Redis is nearly full. Folding the log frees its room, and that of what was deleted.
function api.relieve()
  local meta = read_meta()
  if not meta.format or meta.version <= snapshot_version(meta) then return end
  local unfolded = meta.logged_bytes - (meta.folded_bytes or 0)
  if given.is_full or unfolded > room('max_bytes', 0) / 100 then compact(meta) end
end

function api.erasures_due()
  return call('ZRANGEBYSCORE', ERASURES, '-inf', clock(), 'LIMIT', 0, 100)
end

-- A deleted user is gone once the snapshot and all lists are later than the deletion. Published
-- lists are computed again. If there are none, or that did not work last time, all are dropped.
function api.erase()
  if tonumber(call('ZSCORE', ERASURES, given.namespace) or math.huge) > clock() then return end
  local meta = read_meta()
  local erased = tonumber(meta.erased or 0)
  if math.min(meta.floor, snapshot_version(meta)) >= erased then
    return call('ZREM', ERASURES, given.namespace)
  end
  even_when_full()
  call('ZADD', ERASURES, clock() + given.erase_within_s, given.namespace)
  call('HSET', key('meta'), 'erasing', erased)
  if meta.floor < erased then
    local has_failed = tonumber(meta.erasing or 0) > meta.floor
    if has_published_lists() and not has_failed then return enqueue(given.recompute) end
    void_all_lists(meta.version)
  end
  compact(meta, true)
end
