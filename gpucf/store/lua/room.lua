-- Results and on-demand lists can be computed again, so they share a budget and give way to writes.
-- They lie in pools, each of one namespace. The largest pool gives way first.

local POOLS, ROOM = 'gpucf:pools', 'gpucf:room'
local AWAITED = 'gpucf:awaited:' -- begins a pool of the results that callers waited for
local LIST_OVERHEAD = 100 -- bytes
local SMALLEST_BUDGET, UNLIMITED_BUDGET = 2 ^ 21, 2 ^ 30
local UNREAD_S = 1 -- for so long, a waiting caller may not have fetched its result

local function room(field, otherwise)
  return tonumber(call('HGET', ROOM, field)) or otherwise
end

local function budget() return room('budget', UNLIMITED_BUDGET) end

local function charge(pool, bytes)
  if bytes == 0 then return end
  local left = tonumber(call('ZINCRBY', POOLS, bytes, pool))
  if left <= 0 or call('EXISTS', pool) == 0 then
    call('ZREM', POOLS, pool)
    bytes = bytes - left
  end
  call('HINCRBY', ROOM, 'spare', string.format('%d', bytes))
end

local function drop_pool(pool)
  call('UNLINK', pool)
  charge(pool, -1)
end

local function drop_list(pool, id)
  local bytes = call('HSTRLEN', pool, id)
  return call('HDEL', pool, id) * (bytes + LIST_OVERHEAD)
end

-- It takes the place of an older published list, which the marks may no longer let anyone read.
local function give_up_list(pool, id)
  local published = string.gsub(pool, 'fresh:([%w_]+)$', 'published:%1')
  local old = call('HGET', published, id)
  if old then call('HSET', published, id, later(call('HGET', pool, id), old)) end
  return drop_list(pool, id)
end

-- A pool of results is a queue of 'ended expires bytes id'. Returns the bytes that were freed.
local function drop_results(pool, wanted)
  local freed, now, is_awaited = 0, clock(), string.sub(pool, 1, #AWAITED) == AWAITED
  for _ = 1, 2000 do
    local oldest = call('LINDEX', pool, 0)
    if not oldest then break end
    local ended, expires, bytes, id = string.match(oldest, '^(%S+) (%S+) (%S+) (.*)')
    if now < tonumber(expires) then
      if freed >= wanted or (is_awaited and now < ended + UNREAD_S) then break end
      local job = call('HMGET', 'rq:job:' .. id, 'status', 'origin')
      if job[1] == 'finished' or job[1] == 'failed' then -- RQ's tools may have queued it again
        call('DEL', 'rq:job:' .. id, 'rq:results:' .. id)
        call('ZREM', 'rq:' .. job[1] .. ':' .. job[2], id)
      end
    end
    call('LPOP', pool)
    freed = freed + bytes
  end
  return freed
end

local function shrink(pool, wanted)
  local freed, kind = 0, call('TYPE', pool).ok
  if kind == 'list' then
    freed = drop_results(pool, wanted)
  elseif kind == 'hash' and wanted > 0 then
    for _, id in ipairs(call('HRANDFIELD', pool, math.min(math.ceil(wanted / 1000), 2000))) do
      freed = freed + give_up_list(pool, id)
    end
  end
  if call('EXISTS', pool) == 0 then drop_pool(pool) else charge(pool, -freed) end
  return freed
end

-- Bring the pools down to that many bytes. Returns whether they are.
local function shrink_to(most)
  local passed_over = 0
  for _ = 1, 100 do -- a script must not run for long
    local excess = room('spare', 0) - most
    if excess <= 0 then return true end
    local pool = call('ZREVRANGE', POOLS, passed_over, passed_over)[1]
    if not pool then break end
    if shrink(pool, excess) == 0 and call('EXISTS', pool) == 1 then passed_over = passed_over + 1 end
  end
  return room('spare', 0) <= most
end

-- To be called before a script's first write. Returns false if Redis is full and stays so.
local function find_room(bytes)
  local probe = redis.pcall('SETRANGE', 'gpucf:nothing', 0, '')
  if type(probe) ~= 'table' or not string.find(probe.err, 'OOM') then return true end
  even_when_full()
  local most = room('spare', 0) - 2 * bytes - 2 ^ 16
  return most >= SMALLEST_BUDGET and shrink_to(most)
end

local function require_room(bytes)
  if not find_room(bytes) then
    refuse('Overloaded', 'Redis is full, and nothing was written; raise its maxmemory')
  end
end

-- Redis 8 counts Lua's garbage towards maxmemory, and large arguments leave much of it.
function api.collect()
  pcall(function()
    if collectgarbage('count') > 2048 then collectgarbage() end
  end)
end

-- The budget is half of what all else leaves free. Returns the share of maxmemory that all else takes.
function api.measure()
  even_when_full()
  local limit, needed = given.max_bytes, given.used_bytes - room('spare', 0)
  local bytes = limit > 0 and math.max((limit - needed) / 2, SMALLEST_BUDGET) or UNLIMITED_BUDGET
  call('HSET', ROOM, 'budget', math.floor(bytes), 'max_bytes', limit, 'measured_at', clock())
  for _, pool in ipairs(call('ZRANDMEMBER', POOLS, 20) or {}) do shrink(pool, 0) end
  shrink_to(bytes)
  api.collect()
  return tostring(limit > 0 and needed / limit or 0)
end

function api.budget() return budget() end

-- ARGV goes on with fields and values. A snapshot frees more than it takes, so it may overdraw.
function api.upload()
  local most = math.max(room('max_bytes', 0) / 2, 2 ^ 24)
  if given.snapshot_bytes and given.snapshot_bytes <= most then
    find_room(given.bytes)
  else
    require_room(given.bytes)
  end
  call('HSET', given.key, unpack(ARGV, 3))
  call('EXPIRE', given.key, given.ttl)
end
