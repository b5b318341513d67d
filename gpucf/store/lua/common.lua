-- Every script starts with this file and ends by calling api[ARGV[1]] with the JSON in ARGV[2].
-- A script error rolls nothing back, so each function checks all it can before its first write.
-- Each may also run twice, because a reply can be lost.

local api = {}
local call = redis.call
local given = cjson.decode(ARGV[2])

local LEASES = 'gpucf:leases'
local STREAM_NODE_BYTES = 4096 -- the default of stream-node-max-bytes

local function refuse(error_class, message)
  error('<<' .. error_class .. '|' .. message .. '>>')
end

local function key(name)
  return given.prefix .. name
end

local script_time
local function clock()
  if not script_time then
    local time = call('TIME')
    script_time = time[1] + time[2] / 1e6
  end
  return script_time
end

local function read_hash(name)
  local flat, fields = call('HGETALL', name), {}
  for i = 1, #flat, 2 do fields[flat[i]] = flat[i + 1] end
  return fields
end

local function check_format(found)
  if found and tonumber(found) > FORMAT_VERSION then refuse('UnsupportedFormat', found) end
end

local function read_meta()
  local meta = read_hash(key('meta'))
  check_format(meta.format)
  meta.settings, meta.meaning = meta.settings or '{}', meta.meaning or '{}'
  meta.version, meta.floor = tonumber(meta.version or 0), tonumber(meta.floor or 0)
  return meta
end

local function require_meta()
  local meta = read_meta()
  if not meta.format then refuse('UnknownNamespace', given.prefix) end
  return meta
end

-- What is begun while the keys are being swept away would be left half there.
local function refuse_while_dropped(meta)
  if meta.dropping then refuse('Unavailable', 'the namespace is being dropped; try again in a moment') end
end

-- A full Redis refuses a script whose first write could add data, and lets any other one finish.
local function even_when_full()
  call('DEL', 'gpucf:nothing')
end

-- False after a flush, a restore, or once the entry has been trimmed.
local function in_log(position, entry_id)
  local entry = call('XRANGE', key('log'), position, position)[1]
  return entry ~= nil and entry[2][2] == entry_id
end

-- A mark says when an id was last written to. A user's mark also holds the items rated since the
-- version `unknown_until`, so that older lists can still be served without them.
local function read_mark(mark)
  if not mark then return 0, 0, '' end
  local written, unknown_until, rest = struct.unpack('<dd', mark)
  return written, unknown_until, string.sub(mark, rest)
end

local function make_mark(written, unknown_until, seen)
  return struct.pack('<dd', written, unknown_until) .. seen
end

-- A description is [title, tags]. A new one may have false for its title, or end after that, and
-- then the earlier title or tags stay.
local function overlaid(description, earlier)
  if string.sub(description, -2) == ']]' and string.sub(description, 2, 2) ~= 'f' then
    return description
  end
  local new, old = cjson.decode(description), cjson.decode(earlier or '[null,[]]')
  local tags = new[2] or old[2] -- an empty table would be encoded as an object
  return '[' .. cjson.encode(new[1] or old[1]) .. ',' .. (#tags > 0 and cjson.encode(tags) or '[]') .. ']'
end

-- A large batch of titles and tags is put in place whole, and merged with the others afterwards.
local has_unmerged
local function description_of(id)
  if has_unmerged == nil then has_unmerged = call('EXISTS', key('items:unmerged')) == 1 end
  local merged = call('HGET', key('items'), id)
  local newer = has_unmerged and call('HGET', key('items:unmerged'), id)
  return newer and overlaid(newer, merged) or merged
end

local LIST_KINDS = { recommend = 'user', similar_users = 'user', similar_items = 'item' }

local function on_demand_key(kind) return key('fresh:' .. kind) end

-- Of two cached lists, or of one and false.
local function later(list, other)
  if not (list and other) then return list or other end
  local version, time = struct.unpack('<dd', list)
  local other_version, other_time = struct.unpack('<dd', other)
  if version ~= other_version then return version > other_version and list or other end
  return time >= other_time and list or other
end
