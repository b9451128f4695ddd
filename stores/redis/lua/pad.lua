-- Give each of a shard's empty keys a placeholder. Redis deletes an empty key, and a node that is giving up a slot
-- refuses a script unless it has all of its keys.
-- The change log's is a blank entry just before its first position, marked as `padded` until it is trimmed.
local state, sessions, due, change_log = KEYS[1], KEYS[2], KEYS[3], KEYS[4]
local trimmed_field = ARGV[1]

redis.call('HSETNX', sessions, '', '')
redis.call('ZADD', due, '+inf', '')
if redis.call('LLEN', change_log) == 0 then
  redis.call('RPUSH', change_log, '')
  redis.call('HINCRBY', state, trimmed_field, -1)
  redis.call('HSET', state, 'padded', 1)
end
