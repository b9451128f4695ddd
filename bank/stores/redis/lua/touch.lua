-- A write that leaves nothing behind. Redis refuses it whenever it would refuse a commit, and sends it to its replicas.
local state = KEYS[1]

redis.call('HSET', state, 'touched', 1)
redis.call('HDEL', state, 'touched')
