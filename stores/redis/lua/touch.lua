-- A write that leaves nothing behind. Redis refuses it as it would a commit, or else sends it to the replicas.
local state = KEYS[1]

redis.call('HSET', state, 'touched', 1)
redis.call('HDEL', state, 'touched')
