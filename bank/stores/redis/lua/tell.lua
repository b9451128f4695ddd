-- Raise a shard's copy of how much has been published. News that comes late changes nothing.
-- Returns the count of snapshots that it had.
local state = KEYS[1]
local snapshots, versions = ARGV[1], ARGV[2]

local had = tonumber(redis.call('HGET', state, 'snapshots') or 0)
if had < tonumber(snapshots) then
  redis.call('HSET', state, 'snapshots', snapshots, 'versions', versions)
end
return had
