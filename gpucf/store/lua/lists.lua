-- What workers do to the cache.

local function is_current_log(meta)
  return given.version >= meta.floor and in_log(given.position, given.entry_id)
end

local function written_at(side, id)
  return (read_mark(call('HGET', key('marks:' .. side), id)))
end

-- ARGV goes on with (id, list) pairs, all computed at one position of the log.
function api.store()
  local meta = read_meta()
  if not is_current_log(meta) then return end
  local lists, owner = on_demand_key(given.kind), LIST_KINDS[given.kind]
  note_sizes() -- a full Redis refuses this, and so all of it
  if given.bytes > budget() / 2 or not shrink_to(budget() - given.bytes) then return end
  local deleted, bytes = call('EXISTS', key('deleted:' .. owner)) == 1, 0
  for i = 3, #ARGV, 2 do
    local id, list, old = ARGV[i], ARGV[i + 1], call('HGET', lists, ARGV[i])
    local is_deleted = deleted and call('ZSCORE', key('deleted:' .. owner), id)
    if not is_deleted and later(list, old) == list then
      call('HSET', lists, id, list)
      bytes = bytes + #list - (old and #old or -LIST_OVERHEAD)
      if given.kind == 'recommend' then
        local written, _, seen = read_mark(call('HGET', key('marks:user'), id))
        if seen ~= '' and written <= given.version then
          call('HSET', key('marks:user'), id, make_mark(written, written, ''))
        end
      end
    end
  end
  charge(lists, bytes)
end

-- ARGV goes on with the list. It is the same for all who have none of their own, and never gives way.
function api.store_for_anyone()
  if not is_current_log(read_meta()) then return end
  call('HSET', key('anyone'), given.kind, later(ARGV[3], call('HGET', key('anyone'), given.kind)))
end

-- A merge's writer marks the account, but cannot know whether the source had anything to give it.
local function settle_account(id, has_ratings)
  local written, deleted = written_at('user', id), call('ZSCORE', key('deleted:user'), id)
  if has_ratings then
    if deleted and tonumber(deleted) <= given.version then call('ZREM', key('deleted:user'), id) end
  elseif written > 0 and written <= given.version then
    mark_deleted('user', id, given.version)
  end
end

-- What removals did that their writers could not know: which ids have no ratings left, and which
-- have lost a deleted user's. The last call for a position says how many pairs went.
function api.report()
  local meta = read_meta()
  if given.version <= tonumber(meta.reported or 0) or not in_log(given.position, given.entry_id) then
    return
  end
  even_when_full()
  if given.version > meta.floor then
    for id, has_ratings in pairs(given.accounts or {}) do settle_account(id, has_ratings) end
    local mark = make_mark(given.version, given.version, '')
    for _, id in ipairs(given.ids or {}) do
      if written_at(given.side, id) <= given.version then
        if given.vanished then
          mark_deleted(given.side, id, given.version)
        else
          call('HSET', key('marks:' .. given.side), id, mark)
        end
      end
    end
  end
  if given.removed then
    note_changed(meta, meta.version, given.removed)
    call('HSET', key('meta'), 'reported', given.version)
    if given.erases then -- the ids are now on record at this version, so the erasure must pass it
      call('HSET', key('meta'), 'erased', math.max(given.version, tonumber(meta.erased or 0)))
    end
  end
end

-- Whether there are lists for anyone, and the users whose lists small writes up to this version have
-- outdated, each returned once.
function api.take_unrefreshed()
  local users = call('ZRANGEBYSCORE', key('unrefreshed'), '-inf', given.version)
  call('ZREMRANGEBYSCORE', key('unrefreshed'), '-inf', given.version)
  return { call('EXISTS', key('anyone')), users }
end

-- Drop one page of the on-demand lists or marks that a published generation has overtaken.
function api.sweep()
  local floor, hash, freed = read_meta().floor, key(given.hash), 0
  local page = call('HSCAN', hash, given.cursor, 'COUNT', 1000)
  local is_mark = string.sub(given.hash, 1, 5) == 'marks'
  for i = 1, #page[2], 2 do
    local version = struct.unpack('<d', page[2][i + 1])
    if version < floor or (is_mark and version == floor) then
      freed = freed + drop_list(hash, page[2][i])
    end
  end
  if not is_mark then charge(hash, -freed) end
  return page[1]
end
