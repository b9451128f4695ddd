-- Raise a shard's count of what has been published. An update that comes late changes nothing.
-- A new version is admitted only with copies: after `kept`, the number, snapshot and version of each.
-- Returns the counts of snapshots and versions that the shard had.
local state = KEYS[1]
local snapshots, versions, mark, kept = tonumber(ARGV[1]), tonumber(ARGV[2]), ARGV[3], tonumber(ARGV[4])

local own = redis.call('HMGET', state, 'snapshots', 'versions', 'mark')
local had_snapshots, had_versions = tonumber(own[1] or 0), tonumber(own[2] or 0)
local is_newer = had_snapshots < snapshots or (had_snapshots == snapshots and mark ~= (own[3] or ''))
if is_newer and (versions == had_versions or (versions > had_versions and kept)) then
  for place = 5, #ARGV, 3 do
    local number = tonumber(ARGV[place])
    redis.call('HSET', state, 'snapshot:' .. number, ARGV[place + 1], 'version:' .. number, ARGV[place + 2])
    redis.call('HDEL', state, 'snapshot:' .. (number - kept), 'version:' .. (number - kept))
  end
  redis.call('HSET', state, 'snapshots', snapshots, 'versions', versions, 'mark', mark)
end
return {had_snapshots, had_versions}
