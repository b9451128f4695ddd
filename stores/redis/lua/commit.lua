-- Extend a session, unless it has changed or its writer has missed a bank version.
-- Returns twice the number of snapshots, plus 1 if applied: one integer is the cheapest reply.
-- Returns -1 if the writer's last version, known by its mark, is one that this server has lost, and
-- -2 if the writer's test, known by its origin, is not the one here.
local published, sessions, due, change_log = KEYS[1], KEYS[2], KEYS[3], KEYS[4]
local session, length, events, record, due_at, versions = ARGV[1], ARGV[2], ARGV[3], ARGV[4], ARGV[5], ARGV[6]
local mark, tail, origin = ARGV[7], ARGV[8], ARGV[9]

local counts = redis.call('HMGET', published, 'snapshots', 'versions', 'mark', 'origin')
if origin ~= (counts[4] or '') then
  return -2
end
local is_current = tonumber(versions) >= tonumber(counts[2] or 0)
if is_current and mark ~= '' and mark ~= counts[3] then
  return -1
end
local receipt = 2 * tonumber(counts[1] or 0)
local earlier = redis.call('HGET', sessions, session) or ''
local fits = #earlier == tonumber(length) and earlier:sub(#earlier - #tail + 1) == tail
if not (fits and is_current) then
  return receipt
end

-- A full Redis refuses a script only at its first write, and only if that one takes memory: so HSET goes first.
redis.call('HSET', sessions, session, earlier .. events)
redis.call('RPUSH', change_log, record)
redis.call('HINCRBY', published, 'commits', '1')
if due_at == '' then
  redis.call('ZREM', due, session)
else
  redis.call('ZADD', due, due_at, session)
end
return receipt + 1
