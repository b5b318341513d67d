-- Cached lists. An id may have a published one, from the last recompute, and a fresh one, from a
-- job. Lists older than the namespace's `floor` are void.

local LIST_HEADER = '<ddHHB' -- version, time, length, personal entries, complete

local function has_tag(id)
  local description = description_of(id)
  for _, tag in ipairs(description and cjson.decode(description)[2] or {}) do
    if given.tags[tag] then return true end
  end
  return false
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
        or (given.tags ~= nil and not has_tag(id))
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

-- ARGV goes on with ids. Returns the version and the maximum age, then per id its list or false,
-- and a note: '!' if the list is outdated or else ' ', followed by the ids to leave out.
function api.read()
  local meta = call('HMGET', key('meta'), 'format', 'version', 'max_age_s', 'floor', 'configured',
    'learned', 'erased', 'reported')
  check_format(meta[1])
  local floor, configured = tonumber(meta[4] or 0), tonumber(meta[5] or 0)
  local erased = tonumber(meta[7] or 0)
  if erased > tonumber(meta[8] or 0) then -- no worker has said yet what went with a deleted user
    configured = math.max(configured, erased)
  end
  -- A new choice or table changes recommendations, though no version does.
  local learned = given.kind == 'recommend' and tonumber(meta[6]) or 0
  local owner = LIST_KINDS[given.kind]
  local fresh = call('HMGET', key('fresh:' .. given.kind), unpack(ARGV, 3))
  local published = call('HMGET', key('published:' .. given.kind), unpack(ARGV, 3))
  local marks = call('HMGET', key('marks:' .. owner), unpack(ARGV, 3))
  local deleted = call('ZMSCORE', key('deleted:' .. owner), unpack(ARGV, 3))
  local is_barred = barring(given.target)
  local reply = { meta[2], meta[3] }
  for i = 1, #fresh do
    local list, note = not deleted[i] and later(fresh[i], published[i]), ' '
    if list then
      local version, time = struct.unpack('<dd', list)
      local written, unknown_until, seen = read_mark(marks[i])
      if given.kind ~= 'recommend' or version >= written then unknown_until, seen = 0, '' end
      if version < floor or version < unknown_until then
        list = false
      else
        local is_overtaken = list == fresh[i] and time < learned
        if version < written or version < configured or is_overtaken then note = '!' end
        if is_barred or seen ~= '' then note = note .. dropped_from(list, seen, is_barred) end
      end
    end
    reply[2 * i + 1], reply[2 * i + 2] = list, note
  end
  return reply
end
