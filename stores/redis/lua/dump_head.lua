-- The snapshots and the versions at one instant: for each, how many were trimmed, and the others.
local state, snapshots, versions = KEYS[1], KEYS[2], KEYS[3]
local trimmed_snapshots, trimmed_versions = ARGV[1], ARGV[2]

local function series(entries, trimmed_field)
  return {tonumber(redis.call('HGET', state, trimmed_field) or 0), redis.call('LRANGE', entries, 0, -1)}
end
return {series(snapshots, trimmed_snapshots), series(versions, trimmed_versions)}
