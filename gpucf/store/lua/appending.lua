-- A write enters the log, with all that readers must see at the same moment.

local REMOVES = { unrate = true, delete_user = true, delete_item = true }
local ADDS = { rate = true, record = true, replace = true }
local MOST_UNREFRESHED, MOST_OVERDRAFTS = 1000, 100000

local function ask_for_refresh(users, version)
  if call('ZCARD', key('unrefreshed')) >= MOST_UNREFRESHED then return end
  for _, user in ipairs(users) do call('ZADD', key('unrefreshed'), version, user) end
end

-- False only if that is certain: a user with ratings has a mark or a published list, unless all
-- lists were voided since the last recompute.
local function may_have_ratings(meta, user)
  local published = key('published:recommend')
  if call('HEXISTS', key('marks:user'), user) == 1 then return true end
  if call('ZSCORE', key('deleted:user'), user) then return false end
  return call('HEXISTS', published, user) == 1 or (meta.floor > 0 and call('EXISTS', published) == 0)
end

-- Only a worker knows the source's items, so the account's earlier lists are of no use. An account
-- that was deleted stays barred until a worker reports that it has ratings again.
local function mark_merged(meta, version, source, account)
  if source == account or not may_have_ratings(meta, source) then return end
  mark_deleted('user', source, version)
  call('HSET', key('marks:user'), account, make_mark(version, version, ''))
  ask_for_refresh({ account }, version)
end

local function change_hidden(command, ids)
  for first = 1, #ids, IDS_PER_COMMAND do
    call(command, key('hidden'), unpack(ids, first, math.min(first + IDS_PER_COMMAND - 1, #ids)))
  end
end

-- What a restore does beyond a `replace`. Its own descriptions follow.
local function restore()
  call('UNLINK', key('items'), key('items:unmerged'), key('hidden'))
  if given.all_hidden then keep(given.all_hidden, 'hidden') end
  call('HSET', key('meta'), 'choice', given.choice or 'null')
  set_schedule(given.schedule, given.due)
end

-- What readers of the cache must know at once, without waiting for a worker.
local function update_cache(meta, version)
  local kind = given.kind
  if given.rows then note_changed(meta, version, given.rows) end
  if given.voids_all then
    void_all_lists(version)
  elseif given.users then
    mark_written('user', given.users, version, given.seen)
    mark_written('item', given.items, version)
    if given.seen then ask_for_refresh(given.users, version) end
  elseif kind == 'merge_users' then
    mark_merged(meta, version, unpack(given.ids))
  elseif kind == 'delete_user' or kind == 'delete_item' then
    for _, id in ipairs(given.ids) do mark_deleted(string.sub(kind, 8), id, version) end
  elseif kind == 'hide' or kind == 'show' then
    change_hidden(kind == 'hide' and 'SADD' or 'SREM', given.ids)
  end
  if given.hidden then change_hidden('SADD', given.hidden) end
  if kind == 'delete_user' then
    call('HSET', key('meta'), 'erased', version)
    call('ZADD', ERASURES, 'NX', clock() + given.erase_within_s, given.namespace)
  end
  describe(version)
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

-- Removals and settings are how room is made, so a full Redis takes a good many of them.
local function admit(meta)
  local bytes = #ARGV[2] + #ARGV[3]
  if not (REMOVES[given.kind] or given.kind == 'configure' or given.kind == 'hide') then
    require_room(bytes)
  elseif not find_room(bytes) and call('HINCRBY', ROOM, 'overdrafts', 1) > MOST_OVERDRAFTS then
    refuse('Overloaded', 'Redis is full, and nothing was written; raise its maxmemory')
  end
  local lag = meta.version - (meta.applied or 0)
  if lag >= given.most and is_active(meta.update) then
    refuse('Overloaded', lag .. ' writes to this namespace are waiting already; add workers or try again later')
  end
end

-- Writes share a job until a worker claims it. Returns its id.
local function join_job(meta, version)
  local id = meta.update
  if not (id and call('HGET', job_key(id), 'status') == 'queued') then
    id = 'w' .. version .. '-' .. given.job.id
    given.job.id = id
    enqueue(given.job, 'result_ttl', 0)
    call('HSET', key('meta'), 'update', id)
    call('ZADD', 'gpucf:lagging', 'NX', clock(), given.prefix)
  end
  call('HSET', job_key(id), 'applies', version .. ' ' .. key('meta'), 'wanted_version', version)
  return id
end

-- Log a write and see that it has a job. ARGV goes on with the packed write and its evidence. Returns its
-- receipt, or nothing if it must be prepared again: what it was checked against has changed, or
-- descriptions wait to be merged.
function api.append()
  local meta, receipt_key = REMOVES[given.kind] and require_meta() or read_meta(), key('receipt:' .. given.once)
  refuse_while_dropped(meta)
  local receipt = call('GET', receipt_key)
  if receipt then return receipt end
  if given.refusal_unless_new and meta.format then refuse('InvalidInput', given.refusal_unless_new) end
  if clock() >= given.prepared_at + given.receipt_ttl then -- a receipt would have expired by now
    refuse('ServerUnreachable', 'Redis was out of reach for too long to repeat it safely')
  end
  if meta.format == '1' or meta.settings ~= given.settings or meta.meaning ~= given.meaning then
    return false
  end
  if given.described and call('EXISTS', key('items:unmerged')) == 1 then return false end
  admit(meta)
  if is_lost(given.blob) or is_lost(given.described) or is_lost(given.all_hidden) then
    refuse('Unavailable', 'the upload was lost before it was complete; nothing was written')
  end

  local version = meta.version + 1
  local position = version .. '-0'
  local logged_bytes = add_entry(meta, position, given.id, given.blob, ARGV[3], given.blob ~= nil)
  call('HSET', key('meta'), 'format', FORMAT_VERSION, 'version', version, 'step', 0,
    'written_at', clock())
  -- The first load can serve as a snapshot, unless that would leave out an item's deletion.
  local first = (ADDS[given.kind] or given.kind == 'delete_item')
    and call('HSETNX', key('meta'), 'rated', 1) == 1
  if given.blob and (given.kind == 'replace' or (first and given.kind == 'rate')) then
    set_snapshot(given.blob, position, logged_bytes)
    given.voids_all = true
  end
  if given.kind == 'replace' then call('HDEL', key('meta'), 'choice', 'users', 'items') end
  if given.restores then restore() end
  update_state(version, ARGV[4])
  update_cache(meta, version)
  if given.kind == 'replace' or (ADDS[given.kind] and given.rows > tonumber(meta.pairs or 0)) then
    call('HSET', key('meta'), 'pairs', given.rows) -- until a worker has counted them
  end
  call('ZADD', 'gpucf:namespaces', clock(), given.namespace)
  receipt = version .. ' ' .. join_job(meta, version) .. ' ' .. given.signature
  call('SET', receipt_key, receipt, 'EX', given.receipt_ttl)
  return receipt
end
