-- Rewrite one session or person record, if it is still as it was read: empty if there was none. Returns 1 if so.
local sessions = KEYS[1]
local session, before, after = ARGV[1], ARGV[2], ARGV[3]

if (redis.call('HGET', sessions, session) or '') ~= before then
  return 0
end
redis.call('HSET', sessions, session, after)
return 1
