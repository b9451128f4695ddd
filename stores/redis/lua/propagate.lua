-- Raise a shard's copy of how much has been published. An update that comes late changes nothing.
-- Returns the count of snapshots that it had.
local state = KEYS[1]
local snapshots, versions, mark = ARGV[1], ARGV[2], ARGV[3]

local copy = redis.call('HMGET', state, 'snapshots', 'mark')
local had = tonumber(copy[1] or 0)
if had < tonumber(snapshots) or (had == tonumber(snapshots) and mark ~= (copy[2] or '')) then
  redis.call('HSET', state, 'snapshots', snapshots, 'versions', versions, 'mark', mark)
end
return had
