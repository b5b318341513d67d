-- The log: a stream whose ids are VERSION-STEP. A write takes the next version, and a refit the
-- next step. An entry holds its id, either the packed write or the name of a blob, its time, and
-- the settings and the meaning where it changes them.

local UNTRIMMED = 'gpucf:untrimmed'
local LONGEST_MARK = 8192
local STREAM_NODE_BYTES = 4096 -- the default of stream-node-max-bytes
local ENTRY_OVERHEAD = 100 -- bytes, so that many tiny writes also lead to a compaction

local function before(position, other)
  local version, step = string.match(position, '(%d+)-(%d+)')
  local other_version, other_step = string.match(other, '(%d+)-(%d+)')
  if version ~= other_version then return tonumber(version) < tonumber(other_version) end
  return tonumber(step) < tonumber(other_step)
end

local function microseconds()
  local time = call('TIME')
  return string.format('%d%06d', time[1], time[2])
end

local function is_lost(upload)
  return upload and call('HLEN', key('upload:' .. upload.name)) ~= upload.fields
end

-- Under its new name, no late copy of a command that was meant for the upload can reach it.
local function keep(upload, name)
  call('RENAME', key('upload:' .. upload.name), key(name))
  call('PERSIST', key(name))
end

local function keep_blob(blob, position)
  if call('HSETNX', key('blobs'), blob.name, position) == 1 then keep(blob, 'blob:' .. blob.name) end
end

-- Redis keeps a trimmed entry's bytes, also in its dumps, until the whole node of the stream goes.
-- So an entry up to which the log may be trimmed is padded, which makes it start a node. Readers
-- may begin there, so it also holds the settings and the meaning that it leaves as they are.
local function add_entry(meta, position, id, blob, packed, may_be_first)
  local padding = may_be_first and string.rep(' ', STREAM_NODE_BYTES) or ''
  local form, body = blob and 'blob' or 'data', blob and blob.name or packed
  call('XADD', key('log'), position, 'id', id, form, body, 'padding', padding,
    'time', microseconds(),
    'settings', given.new_settings or (may_be_first and meta.settings or ''),
    'meaning', given.new_meaning or (may_be_first and meta.meaning or ''))
  if blob then keep_blob(blob, position) end
  local bytes = ENTRY_OVERHEAD + #padding + (blob and blob.bytes or #packed)
  return call('HINCRBY', key('meta'), 'logged_bytes', bytes)
end

local function set_snapshot(blob, position, logged_bytes)
  keep_blob(blob, position)
  call('HSET', key('meta'), 'snapshot', blob.name, 'snapshot_position', position,
    'snapshot_bytes', blob.bytes, 'folded_bytes', logged_bytes)
  call('ZADD', UNTRIMMED, 'NX', clock(), given.prefix)
end

-- Free all that the snapshot replaces. Its own entry stays, as the place to read on from.
local function trim()
  local position = call('HGET', key('meta'), 'snapshot_position')
  call('ZREM', UNTRIMMED, given.prefix)
  if not position then return end
  call('XTRIM', key('log'), 'MINID', position)
  for name, blob_position in pairs(read_hash(key('blobs'))) do
    if before(blob_position, position) then
      call('UNLINK', key('blob:' .. name))
      call('HDEL', key('blobs'), name)
    end
  end
end

local function mark_written(side, ids, version, seen)
  local marks, deleted = key('marks:' .. side), key('deleted:' .. side)
  local revive = given.kind ~= 'unrate' and call('EXISTS', deleted) == 1
  for i, id in ipairs(ids) do
    local mark = make_mark(version, version, '')
    if seen then
      local _, unknown_until, earlier = read_mark(call('HGET', marks, id))
      if #earlier + #seen[i] <= math.max(LONGEST_MARK, #seen[i]) then
        mark = make_mark(version, unknown_until, earlier .. seen[i])
      end
    end
    call('HSET', marks, id, mark)
    if revive then call('ZREM', deleted, id) end
  end
end

local function mark_deleted(side, id, version)
  call('ZADD', key('deleted:' .. side), version, id)
  call('HDEL', key('marks:' .. side), id)
  for kind, owner in pairs(LIST_KINDS) do
    if owner == side then
      call('HDEL', key('fresh:' .. kind), id)
      call('HDEL', key('published:' .. kind), id)
    end
  end
end

local function void_all_lists(version)
  call('HSET', key('meta'), 'floor', version)
  call('UNLINK', key('marks:user'), key('marks:item'), key('deleted:user'), key('deleted:item'))
  for kind in pairs(LIST_KINDS) do
    call('UNLINK', key('fresh:' .. kind), key('published:' .. kind))
  end
end

-- What readers of the cache must know at once, without waiting for a worker.
local function update_cache(version)
  local kind = given.kind
  if given.voids_all then
    void_all_lists(version)
  elseif given.users then
    mark_written('user', given.users, version, given.seen)
    mark_written('item', given.items, version)
  elseif kind == 'delete_user' or kind == 'delete_item' then
    for _, id in ipairs(given.ids) do mark_deleted(string.sub(kind, 8), id, version) end
  elseif kind == 'hide' or kind == 'show' then
    for _, id in ipairs(given.ids) do call(kind == 'hide' and 'SADD' or 'SREM', key('hidden'), id) end
  end
  if given.described then keep(given.described, 'items:unmerged') end
  for id, description in pairs(given.descriptions or {}) do
    call('HSET', key('items'), id, overlaid(description, description_of(id)))
    call('HDEL', key('items:unmerged'), id)
  end
end

-- What later writes are judged by. Cached lists are outdated once the data is read in another way.
local function update_state(version, evidence)
  if given.new_settings then
    call('HSET', key('meta'), 'settings', given.new_settings, 'max_age_s', given.max_age_s)
  end
  if given.new_meaning then call('HSET', key('meta'), 'meaning', given.new_meaning) end
  if given.outdates_lists then call('HSET', key('meta'), 'configured', version) end
  if given.drops_evidence then call('DEL', key('evidence')) end
  if evidence ~= '' then call('APPEND', key('evidence'), evidence) end
end

function api.state()
  local newest = redis.pcall('ZMSCORE', key('deleted:user'), '') -- of the commands that are used
  if newest.err and string.find(newest.err, 'nknown') then
    refuse('UnsafeServer', 'this server is too old; gpucf needs Redis 6.2 or Valkey 7.2, or newer')
  end
  local meta = read_meta()
  return {
    meta.settings, meta.meaning, call('GET', key('evidence')) or '', microseconds(),
    meta.format or FORMAT_VERSION, given.once and call('GET', key('receipt:' .. given.once)) or false,
  }
end

-- ARGV goes on with the evidence. Does nothing if the log has grown since it was replayed.
function api.upgrade()
  local meta = read_meta()
  if meta.format ~= '1' or meta.version ~= given.version or meta.settings ~= given.settings then
    return
  end
  even_when_full()
  call('HSET', key('meta'), 'format', FORMAT_VERSION, 'meaning', given.new_meaning,
    'upgrade_settings', meta.settings, 'upgrade_meaning', given.new_meaning)
  if ARGV[3] ~= '' then call('SET', key('evidence'), ARGV[3]) end
end

-- Log a write and enqueue its job. ARGV goes on with the packed write and its evidence. Returns its
-- receipt, or nothing if it must be prepared again: what it was checked against has changed, or
-- descriptions wait to be merged.
function api.append()
  local meta, receipt_key = read_meta(), key('receipt:' .. given.once)
  local receipt = call('GET', receipt_key)
  if receipt then return receipt end
  if clock() >= given.prepared_at + given.receipt_ttl then -- a receipt would have expired by now
    refuse('ServerUnreachable', 'Redis was out of reach for too long to repeat it safely')
  end
  if meta.format == '1' or meta.settings ~= given.settings or meta.meaning ~= given.meaning then
    return false
  end
  if given.described and call('EXISTS', key('items:unmerged')) == 1 then return false end
  check_room(given.job.queue, given.most)
  if is_lost(given.blob) or is_lost(given.described) then
    refuse('Unavailable', 'the upload was lost before it was complete; nothing was written')
  end

  local version = meta.version + 1
  local position = version .. '-0'
  local logged_bytes = add_entry(meta, position, given.job.id, given.blob, ARGV[3], given.blob ~= nil)
  call('HSET', key('meta'), 'format', FORMAT_VERSION, 'version', version, 'step', 0)
  local adds = given.kind == 'rate' or given.kind == 'record' or given.kind == 'replace'
  local first = adds and call('HSETNX', key('meta'), 'rated', 1) == 1
  if given.blob and (given.kind == 'replace' or (first and given.kind == 'rate')) then
    set_snapshot(given.blob, position, logged_bytes)
    given.voids_all = true
  end
  if given.kind == 'replace' then call('HDEL', key('meta'), 'choice') end
  update_state(version, ARGV[4])
  update_cache(version)
  enqueue(given.job)
  call('HSET', job_key(given.job.id), 'applies', version .. ' ' .. key('meta'))
  call('ZADD', 'gpucf:namespaces', clock(), given.namespace)
  receipt = version .. ' ' .. given.job.id .. ' ' .. given.digest
  call('SET', receipt_key, receipt, 'EX', given.receipt_ttl)
  return receipt
end

-- The entries after the reader's position. Where that is gone, 1 and the snapshot's own entry.
function api.read()
  local meta, entries = require_meta(), {}
  local at_start = given.position == '0-0' and not meta.snapshot
    and #call('XRANGE', key('log'), '1-0', '1-0') == 1
  if not (at_start or in_log(given.position, given.entry_id)) then
    local start = meta.snapshot_position
    return { cjson.encode(meta), 1, start and call('XRANGE', key('log'), start, start) or {} }
  end
  if given.position ~= given.last then
    entries = call('XRANGE', key('log'), '(' .. given.position, given.last, 'COUNT', given.most)
  end
  return { cjson.encode(meta), 0, entries }
end

-- ARGV goes on with ids.
function api.items()
  read_meta()
  local descriptions = {}
  for i = 3, #ARGV do descriptions[i - 2] = description_of(ARGV[i]) end
  return descriptions
end

-- Move one page of the unmerged descriptions in with the others.
function api.merge_items()
  read_meta()
  even_when_full()
  local page = call('HSCAN', key('items:unmerged'), given.cursor, 'COUNT', 1000)
  for i = 1, #page[2], 2 do
    local earlier = call('HGET', key('items'), page[2][i])
    call('HSET', key('items'), page[2][i], overlaid(page[2][i + 1], earlier))
    call('HDEL', key('items:unmerged'), page[2][i])
  end
  return page[1]
end

-- Readers get a while to finish with an old snapshot, and to read past the new one.
function api.trim_overdue()
  for _, prefix in ipairs(call('ZRANGEBYSCORE', UNTRIMMED, '-inf', clock() - given.grace_s)) do
    given.prefix = prefix
    if tonumber(call('HGET', key('meta'), 'format') or 0) <= FORMAT_VERSION then trim() end
  end
end
