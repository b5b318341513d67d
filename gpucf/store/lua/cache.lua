-- Cached lists. An id may have a published one, from the last recompute, and one that a job made on
-- demand since. Lists older than the namespace's `floor` are void.

local LIST_HEADER = '<ddHHB' -- version, time, length, personal entries, complete

-- `given.tags` holds sets of tags: `any` and `all` are wanted, and `none` are not.
local function passes_tags(id)
  local description, any, all = description_of(id), not given.tags.any, 0
  for _, tag in ipairs(description and cjson.decode(description)[2] or {}) do
    if given.tags.none and given.tags.none[tag] then return false end
    any = any or given.tags.any[tag] ~= nil
    if given.tags.all and given.tags.all[tag] then all = all + 1 end
  end
  return any and all == given.all_tags
end

-- A test for ids that no list may show, or nothing where all may be shown.
local function barring(side)
  local deleted = call('EXISTS', key('deleted:' .. side)) == 1
  local hidden = side == 'item' and call('EXISTS', key('hidden')) == 1
  if not (deleted or hidden or given.tags) then return nil end
  local verdicts = {}
  return function(id)
    if verdicts[id] == nil then
      verdicts[id] = (hidden and call('SISMEMBER', key('hidden'), id) == 1)
        or (deleted and call('ZSCORE', key('deleted:' .. side), id) ~= false)
        or (given.tags ~= nil and not passes_tags(id))
    end
    return verdicts[id]
  end
end

-- The ids to leave out, up to where `depth` others have been found.
local function dropped_from(list, seen, is_barred)
  local _, _, length, _, _, at = struct.unpack(LIST_HEADER, list)
  local dropped, kept = {}, 0
  at, seen = at + 4 * length, seen ~= '' and '\0' .. seen
  while kept < given.depth and at <= #list do
    local stop = string.find(list, '\0', at, true) or #list + 1
    local id = string.sub(list, at, stop - 1)
    local is_seen = seen and string.find(seen, '\0' .. id .. '\0', 1, true)
    if is_seen or (is_barred and is_barred(id)) then dropped[#dropped + 1] = id else kept = kept + 1 end
    at = stop + 1
  end
  return table.concat(dropped, '\0')
end

-- Whether each user that has ratings also has a list or a mark.
local function knows_all_users(floor)
  return floor == 0 or call('EXISTS', key('published:recommend')) == 1
end

-- ARGV goes on with ids. Returns the version and the maximum age, then per id its list or false,
-- and a note. That is '!' if the list is outdated, '=' if it is good at any age, or else ' ',
-- followed by the ids to leave out.
function api.read()
  local meta = call('HMGET', key('meta'), 'format', 'version', 'max_age_s', 'floor', 'configured',
    'learned', 'erased', 'reported', 'described')
  check_format(meta[1])
  local floor, configured = tonumber(meta[4] or 0), tonumber(meta[5] or 0)
  local erased = tonumber(meta[7] or 0)
  if erased > tonumber(meta[8] or 0) then -- no worker has said yet what went with a deleted user
    configured = math.max(configured, erased)
  end
  local owner, recommends = LIST_KINDS[given.kind], given.kind == 'recommend'
  if not owner then configured = tonumber(meta[2] or 0) end -- the trend follows every write
  if owner == 'item' then configured = math.max(configured, tonumber(meta[9] or 0)) end
  -- A new choice or table changes recommendations and the trend, though no version does.
  local learned = (recommends or not owner) and tonumber(meta[6]) or 0
  local on_demand, published, marks, deleted = {}, {}, {}, {}
  if owner then
    on_demand = call('HMGET', on_demand_key(given.kind), unpack(ARGV, 3))
    published = call('HMGET', key('published:' .. given.kind), unpack(ARGV, 3))
    marks = call('HMGET', key('marks:' .. owner), unpack(ARGV, 3))
    deleted = call('ZMSCORE', key('deleted:' .. owner), unpack(ARGV, 3))
  end
  local is_barred, for_anyone = barring(given.target), nil
  local reply = { meta[2], meta[3] }
  for i = 1, #ARGV - 2 do
    local list, note = not deleted[i] and later(on_demand[i], published[i]), ' '
    local is_anyones = not (list or marks[i] or deleted[i]) and (recommends or not owner)
    if is_anyones and for_anyone == nil then
      for_anyone = (not owner or knows_all_users(floor)) and call('HGET', key('anyone'), given.kind)
    end
    if is_anyones then list = for_anyone end
    if list then
      local version, time = struct.unpack('<dd', list)
      local written, unknown_until, seen = read_mark(marks[i])
      if not recommends or version >= written then unknown_until, seen = 0, '' end
      if version < floor or version < unknown_until then
        list = false
      else
        local is_overtaken = list ~= published[i] and time < learned
        if version < written or version < configured or is_overtaken then note = '!' end
        -- Visitors are not kept waiting for a worker that is not there.
        if is_anyones and call('ZCOUNT', LEASES, clock(), '+inf') == 0 then note = '=' end
        if is_barred or seen ~= '' then note = note .. dropped_from(list, seen, is_barred) end
      end
    end
    reply[2 * i + 1], reply[2 * i + 2] = list or false, note
  end
  return reply
end
