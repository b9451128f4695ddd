-- Forget one session.
local sessions, due = KEYS[1], KEYS[2]
local session = ARGV[1]

redis.call('HDEL', sessions, session)
redis.call('ZREM', due, session)
