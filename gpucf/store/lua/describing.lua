-- Titles and tags are stored. Only those that change outdate cached lists.

local function are_equal(description, other)
  if description == other or not other then return description == other end
  -- Python and Lua escape other characters.
  return cjson.encode(cjson.decode(description)) == cjson.encode(cjson.decode(other))
end

-- An item with few ratings has neighbours by its description. As with ratings, its own list is
-- outdated at once, and the others once a share of the items has changed.
local function note_described(ids, version)
  local meta = call('HMGET', key('meta'), 'version', 'items', 'descriptions', 'described')
  if #ids == 0 or tonumber(meta[4] or 0) >= version then return end
  local count, latest = #ids + (meta[3] or 0), tonumber(meta[1])
  if count >= CHANGED_SHARE * (meta[2] or 0) then
    return call('HSET', key('meta'), 'described', version, 'descriptions', 0)
  end
  call('HSET', key('meta'), 'descriptions', count)
  for _, id in ipairs(ids) do call('HSET', key('marks:item'), id, make_mark(latest, latest, '')) end
end

-- Those of the write at `version`, by id. Each takes the place of one that waits to be merged.
local function store_descriptions(descriptions, version)
  local changed = {}
  for id, description in pairs(descriptions) do
    local stored = call('HGET', key('items'), id)
    description = overlaid(description, stored)
    if not are_equal(description, stored) then
      call('HSET', key('items'), id, description)
      changed[#changed + 1] = id
    end
    call('HDEL', key('items:unmerged'), id)
  end
  note_described(changed, version)
end

-- What a write does with its descriptions. A large batch is compared only as it is merged.
local function describe(version)
  if given.described then
    keep(given.described, 'items:unmerged')
    call('HSET', key('meta'), 'unmerged', version)
  elseif given.descriptions then
    local whole = {}
    for id, description in pairs(given.descriptions) do
      whole[id] = overlaid(description, description_of(id))
    end
    store_descriptions(whole, version)
  end
end

-- Move one page of the unmerged descriptions in with the others.
function api.merge_items()
  local meta, descriptions = read_meta(), {}
  even_when_full()
  local page = call('HSCAN', key('items:unmerged'), given.cursor, 'COUNT', 1000)
  for i = 1, #page[2], 2 do descriptions[page[2][i]] = page[2][i + 1] end
  store_descriptions(descriptions, tonumber(meta.unmerged or meta.version))
  return page[1]
end
