-- One shard at one instant: its sessions, when they are due, how many change records were trimmed, and the other change records.
local state, sessions, due, change_log = KEYS[1], KEYS[2], KEYS[3], KEYS[4]
local trimmed_field = ARGV[1]

local padding = tonumber(redis.call('HGET', state, 'padded') or 0)
return {
  redis.call('HGETALL', sessions),
  redis.call('ZRANGE', due, 0, -1, 'WITHSCORES'),
  tonumber(redis.call('HGET', state, trimmed_field) or 0) + padding,
  redis.call('LRANGE', change_log, padding, -1),
}
