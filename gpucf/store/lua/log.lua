-- The log: a stream whose ids are VERSION-STEP. A write takes the next version, and a refit the
-- next step. An entry holds its id, either the packed write or the name of a blob, its time, and
-- the settings and the meaning where it changes them.

local UNTRIMMED = 'gpucf:untrimmed'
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
  if not upload then return false end
  return call(upload.fields and 'HLEN' or 'SCARD', key('upload:' .. upload.name)) ~= (upload.fields or upload.members)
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
  call('HSET', key('meta'), 'head', position .. ' ' .. id)
  if blob then keep_blob(blob, position) end
  local bytes = ENTRY_OVERHEAD + #padding + (blob and blob.bytes or #packed)
  return call('HINCRBY', key('meta'), 'logged_bytes', bytes)
end

local function note_sizes()
  call('HSET', key('meta'), 'pairs', given.sizes[1], 'users', given.sizes[2], 'items', given.sizes[3])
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
  call('HDEL', ROOM, 'overdrafts')
  for name, blob_position in pairs(read_hash(key('blobs'))) do
    if before(blob_position, position) then
      call('UNLINK', key('blob:' .. name))
      call('HDEL', key('blobs'), name)
    end
  end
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
  call('HSET', key('meta'), 'pairs', given.pairs)
  for kind in pairs(LIST_KINDS) do
    call('UNLINK', key('staged:' .. kind)) -- a recompute that was under way begins again
    local pool = on_demand_key(kind) -- format 1 kept no count of their bytes
    local one = call('HRANDFIELD', pool)
    if one then charge(pool, call('HLEN', pool) * (call('HSTRLEN', pool, one) + LIST_OVERHEAD)) end
  end
end

-- The entries after the reader's position, and whether those are all up to `last`. Where the
-- position is gone, 1 and the snapshot's own entry.
function api.read()
  local meta, entries = require_meta(), {}
  local at_start = given.position == '0-0' and not meta.snapshot
    and #call('XRANGE', key('log'), '1-0', '1-0') == 1
  if not (at_start or in_log(given.position, given.entry_id)) then
    local start = meta.snapshot_position
    return { cjson.encode(meta), 1, start and call('XRANGE', key('log'), start, start) or {}, 0 }
  end
  local position, bytes, is_last = given.position, 0, given.position == given.last
  while not is_last and bytes < given.most_bytes do
    local some = call('XRANGE', key('log'), '(' .. position, given.last, 'COUNT', 16)
    for _, entry in ipairs(some) do
      entries[#entries + 1], position = entry, entry[1]
      bytes = bytes + #entry[2][4] + 10 * ENTRY_OVERHEAD
    end
    is_last = #some < 16 or position == given.last
  end
  return { cjson.encode(meta), 0, entries, is_last and 1 or 0 }
end

-- The end of the log, and all that holds there.
function api.head()
  return {
    cjson.encode(require_meta()), call('XREVRANGE', key('log'), '+', '-', 'COUNT', 1)[1][1],
    call('GET', key('evidence')) or '', call('HGET', 'gpucf:schedules', given.namespace),
  }
end

-- A worker says how many ratings, users and items there are at its position.
function api.count()
  local counted = string.match(call('HGET', key('meta'), 'counts') or '0-0', '%S+')
  if not (before(counted, given.position) and in_log(given.position, given.entry_id)) then return end
  even_when_full()
  call('HSET', key('meta'), 'counts', given.position .. ' ' .. given.counts)
end

-- ARGV goes on with ids. Returns their descriptions, and whether each is hidden.
function api.items()
  read_meta()
  local descriptions = {}
  for i = 3, #ARGV do descriptions[i - 2] = description_of(ARGV[i]) end
  return { descriptions, call('SMISMEMBER', key('hidden'), unpack(ARGV, 3)) }
end

-- Readers get a while to finish with an old snapshot, and to read past the new one.
function api.trim_overdue()
  for _, prefix in ipairs(call('ZRANGEBYSCORE', UNTRIMMED, '-inf', clock() - given.grace_s)) do
    given.prefix = prefix
    if tonumber(call('HGET', key('meta'), 'format') or 0) <= FORMAT_VERSION then trim() end
  end
end
