-- Append a snapshot, and any version, if the snapshot lands at `position`. Returns 1 if so.
-- The snapshots of the last `kept` versions but the first stay at hand, for a cluster's shards to copy.
local state, snapshots, versions = KEYS[1], KEYS[2], KEYS[3]
local format, position, snapshot, version, mark = ARGV[1], tonumber(ARGV[2]), ARGV[3], ARGV[4], ARGV[5]
local kept = tonumber(ARGV[6])

if redis.call('HEXISTS', state, 'restoring') == 1 then
  return redis.error_reply('ERR a restore of this test has not finished; if it was interrupted, run it again')
end
if tonumber(redis.call('HGET', state, 'snapshots') or 0) ~= position then
  return 0
end

redis.call('RPUSH', snapshots, snapshot)
redis.call('HSET', state, 'format', format, 'snapshots', position + 1)
if version then
  redis.call('RPUSH', versions, version)
  local number = redis.call('HINCRBY', state, 'versions', 1) - 1
  if number == 0 then
    redis.call('HSET', state, 'origin', mark)
  elseif kept > 0 then
    redis.call('HSET', state, 'snapshot:' .. number, snapshot)
    redis.call('HDEL', state, 'snapshot:' .. (number - kept))
  end
  redis.call('HSET', state, 'mark', mark)
end
return 1
