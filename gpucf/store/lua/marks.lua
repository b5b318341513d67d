-- What makes cached lists outdated, or bars ids from them. cache.lua reads all this.

local ERASURES = 'gpucf:erasures'
local SHORT_MARK, LONGEST_MARK = 256, 8192 -- bytes of rated items
local IDS_PER_COMMAND = 1000
local CHANGED_SHARE, SPAN_SHARE = 0.05, 0.0025 -- of the pairs

-- Each write copies its users' marks, so one grows long only while there is a list for it to serve.
local function may_grow(user, bytes)
  if bytes <= SHORT_MARK or bytes > LONGEST_MARK then return bytes <= SHORT_MARK end
  return call('HEXISTS', key('published:recommend'), user) == 1
    or call('HEXISTS', on_demand_key('recommend'), user) == 1
    or call('HEXISTS', key('run'), 'version') == 1
end

local function mark_written(side, ids, version, seen)
  local marks, deleted = key('marks:' .. side), key('deleted:' .. side)
  local revive = given.kind ~= 'unrate' and call('EXISTS', deleted) == 1
  local plain = make_mark(version, version, '')
  for first = 1, #ids, IDS_PER_COMMAND do
    local last, fields = math.min(first + IDS_PER_COMMAND - 1, #ids), {}
    local old = seen and call('HMGET', marks, unpack(ids, first, last))
    for i = first, last do
      local mark = plain
      if seen then
        local _, unknown_until, earlier = read_mark(old[i - first + 1])
        if earlier == '' or may_grow(ids[i], #earlier + #seen[i]) then
          mark = make_mark(version, unknown_until, earlier .. seen[i])
        end
      end
      fields[2 * (i - first) + 1], fields[2 * (i - first) + 2] = ids[i], mark
    end
    call('HSET', marks, unpack(fields))
    if revive then call('ZREM', deleted, unpack(ids, first, last)) end
  end
end

local function mark_deleted(side, id, version)
  call('ZADD', key('deleted:' .. side), version, id)
  call('HDEL', key('marks:' .. side), id)
  if side == 'user' then call('ZREM', key('unrefreshed'), id) end
  for kind, owner in pairs(LIST_KINDS) do
    if owner == side then
      charge(on_demand_key(kind), -drop_list(on_demand_key(kind), id))
      call('HDEL', key('published:' .. kind), id)
    end
  end
end

local function has_published_lists()
  for kind in pairs(LIST_KINDS) do
    if call('EXISTS', key('published:' .. kind)) == 1 then return true end
  end
  return false
end

local function void_all_lists(version)
  call('HSET', key('meta'), 'floor', version)
  call('HDEL', key('meta'), 'spans', 'span_end')
  call('UNLINK', key('marks:user'), key('marks:item'), key('deleted:user'), key('deleted:item'),
    key('unrefreshed'), key('anyone'))
  for kind in pairs(LIST_KINDS) do
    drop_pool(on_demand_key(kind))
    call('UNLINK', key('published:' .. kind))
  end
end

-- Outdate the lists that have missed a share of the data. Lists hold only their version, so changes
-- are counted in spans of versions, each as [changes before it, first version].
local function note_changed(meta, version, count)
  local changed, pairs_ = call('HINCRBY', key('meta'), 'changed', count), tonumber(meta.pairs or 0)
  if count == 0 or changed <= tonumber(meta.span_end or 0) then return end
  local spans, outdated = cjson.decode(meta.spans or '[]'), 0
  local span_end = math.max(changed, changed - count + math.floor(SPAN_SHARE * pairs_))
  spans[#spans + 1] = { changed - count, version }
  while spans[1] and span_end - spans[1][1] >= CHANGED_SHARE * pairs_ do
    local first_version = table.remove(spans, 1)[2]
    outdated = spans[1] and math.max(spans[1][2] - 1, first_version) or version
  end
  call('HSET', key('meta'), 'spans', cjson.encode(spans), 'span_end', span_end)
  if outdated > tonumber(call('HGET', key('meta'), 'configured') or 0) then
    call('HSET', key('meta'), 'configured', outdated)
  end
end
