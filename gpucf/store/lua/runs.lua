-- A run is one recompute or compaction. A namespace has one at a time, owned by a job. Each attempt
-- at it has a token, so that a worker which was taken for dead can no longer change anything.

local MOST_RECOMPUTES = 20 -- that a namespace remembers

local function staged_key(token, kind) return key('staged:' .. token .. ':' .. kind) end

local function clear_run()
  local token = call('HGET', key('run'), 'token')
  if not token then return end
  call('UNLINK', key('run'), staged_key(token, 'neighbours'))
  for kind in pairs(LIST_KINDS) do call('UNLINK', staged_key(token, kind)) end
end

local function holds_claim()
  return call('SISMEMBER', claims_key(given.worker), given.job_id) == 1
end

-- The run, unless it was taken over or a later write has voided its version.
local function current_run(meta)
  local run = read_hash(key('run'))
  local voided = run.version and tonumber(run.version) < meta.floor
  return run.token == given.token and not voided and run or nil
end

-- False if a shard was deleted, or Redis lost its lists in a crash.
local function is_complete(run)
  for kind, owner in pairs(LIST_KINDS) do
    local is_left_out = run.kinds and not string.find(run.kinds, kind)
    local wanted = is_left_out and 0 or tonumber(run[owner .. 's'])
    if call('HLEN', staged_key(run.token, kind)) ~= wanted then return false end
  end
  return true
end

-- For `status`. The choice is spliced in as text, since cjson would round its numbers.
local function remember(generation)
  local meta = read_meta()
  local method = (cjson.decode(meta.settings).recommend or {}).method or 'auto'
  local more = ',"method":' .. cjson.encode(method) .. ',"choice":' .. (meta.choice or 'null') .. '}'
  call('LPUSH', key('recomputes'), string.sub(generation, 1, -2) .. more)
  call('LTRIM', key('recomputes'), 0, MOST_RECOMPUTES - 1)
end

local function publish(run)
  local generation = cjson.encode({
    version = tonumber(run.version), users = tonumber(run.users), items = tonumber(run.items),
    seconds = clock() - run.started_at, published_at = clock(), job = run.job,
  })
  for kind in pairs(LIST_KINDS) do
    call('UNLINK', key('published:' .. kind))
    if call('EXISTS', staged_key(run.token, kind)) == 1 then
      call('RENAME', staged_key(run.token, kind), key('published:' .. kind))
      call('PERSIST', key('published:' .. kind))
    end
  end
  call('HSET', key('meta'), 'floor', run.version, 'generation', generation)
  remember(generation)
  call('ZREMRANGEBYSCORE', key('deleted:user'), '-inf', run.version)
  call('ZREMRANGEBYSCORE', key('deleted:item'), '-inf', run.version)
  clear_run()
  trim()
  return generation
end

-- Queries must not wait for a run that no worker can go on with. It begins again later.
local function gives_way(run)
  return call('EXISTS', waiters_key(given.job_id)) == 1
    and #workers_for(call('HGET', job_key(run.job), 'origin')) == 0
end

-- Take the job's next step. Returns 'waiting', 'start' and the attempt's number, 'failed' and why,
-- or 'done' and what.
function api.advance()
  local meta = require_meta()
  if not holds_claim() then return { 'waiting' } end
  even_when_full()
  local run = read_hash(key('run'))
  local job = call('HMGET', job_key(given.job_id), 'awaited_error', 'accepted_at', 'attempts',
    'wanted_version')
  if run.token == given.token then return { 'start', tonumber(job[3]) } end
  if run.job == given.job_id then
    if run.shards and tonumber(run.version) >= meta.floor then
      if job[1] then return { 'failed', job[1] } end
      if is_complete(run) then return { 'done', publish(run) } end
    end
  elseif given.lists and meta.generation then
    local generation = cjson.decode(meta.generation)
    -- One run serves all that waited behind the last, so they do not pile up under steady writes.
    local serves_too = generation.version >= math.max(tonumber(job[4] or meta.version), meta.floor)
      and generation.published_at >= tonumber(job[2] or clock())
    if generation.job == given.job_id or serves_too then return { 'done', meta.generation } end
  end
  if run.job ~= given.job_id and is_active(run.job) and not gives_way(run) then
    defer(given.worker, given.job_id, { run.job })
    return { 'waiting' }
  end
  clear_run()
  call('HSET', key('run'), 'job', given.job_id, 'token', given.token, 'started_at', clock())
  return { 'start', call('HINCRBY', job_key(given.job_id), 'attempts', 1) }
end

-- Fix the run's place in the log with a refit. Returns that position.
function api.pin()
  local meta = require_meta()
  local run = current_run(meta)
  if not run then return false end
  if run.position then return run.position end
  if is_lost(given.blob) or (given.learned_at or meta.floor) < meta.floor then return false end
  even_when_full()
  local position = meta.version .. '-' .. call('HINCRBY', key('meta'), 'step', 1)
  local logged_bytes = add_entry(meta, position, given.token, given.blob, ARGV[3], true)
  call('HSET', key('meta'), 'choice', given.choice or 'null')
  note_sizes()
  if given.learned_at then
    call('HSET', key('meta'), 'learned', clock())
    -- Queries wait on a compaction for these tables, and that waits for the end of this run.
    if meta.compaction and meta.compaction ~= given.job_id then wake_waiters(meta.compaction) end
  end
  call('HSET', key('run'), 'position', position, 'version', meta.version, 'logged_bytes', logged_bytes)
  return position
end

-- A write that voids the run's lists leaves its snapshot good, unless it brought a later one.
function api.snapshot()
  local meta, run = require_meta(), read_hash(key('run'))
  if meta.snapshot == given.blob.name then return 1 end
  if run.token ~= given.token or not run.position or is_lost(given.blob) then return false end
  if meta.snapshot and before(run.position, meta.snapshot_position) then return false end
  even_when_full()
  set_snapshot(given.blob, run.position, run.logged_bytes)
  return 1
end

function api.fan_out()
  local run = current_run(require_meta())
  if run and run.shards then return 1 end
  if not (run and holds_claim()) then return false end
  local ids = {}
  require_room(#given.shards * JOB_OVERHEAD)
  call('HSET', key('run'), 'shards', #given.shards, 'kinds', given.kinds, 'users', given.users,
    'items', given.items)
  for i, shard in ipairs(given.shards) do
    enqueue(shard, 'shard', shard.is_long and 'long' or 'short')
    ids[i] = shard.id
  end
  defer(given.worker, given.job_id, ids)
  return 1
end

function api.workers()
  local records = {}
  for _, name in ipairs(workers_for(given.queue)) do
    records[#records + 1] = call('HGET', 'rq:worker:' .. name, 'gpucf') or nil
  end
  return records
end

-- While a computed shard stages its lists, its worker may begin the next.
function api.report()
  if not current_run(read_meta()) then return false end
  even_when_full()
  call('HSET', key('run'), 'done:' .. given.job_id, given.share)
  if given.computed and holds_claim() and is_active(given.job_id) then
    call('HSET', job_key(given.job_id), 'computed', 1)
    ring(given.queue, given.worker)
  end
  return 1
end

-- Or drop them, if the run is over.
function api.keep_staged()
  local is_current = current_run(read_meta()) ~= nil
  call(is_current and 'PERSIST' or 'UNLINK', staged_key(given.token, given.kind))
  return is_current
end

-- A compaction says how long the next should wait, and whether it has brought the awaited tables.
function api.release()
  if call('HGET', key('run'), 'job') ~= given.job_id or not holds_claim() then return end
  clear_run()
  if given.pause_s then call('HSET', key('meta'), 'compact_after', clock() + given.pause_s) end
  if given.wakes then wake_waiters(given.job_id) end
  -- Only a recompute sweeps the marks. Where there never is one, they go with the fresh lists.
  local marks = call('HLEN', key('marks:user')) + call('HLEN', key('marks:item'))
    + call('ZCARD', key('deleted:user')) + call('ZCARD', key('deleted:item'))
  if marks > given.most_marks and not has_published_lists() then
    void_all_lists(read_meta().version)
  end
end
