-- Returns how many entries of a series were trimmed, how many are kept, and those kept from `start` up to `stop`.
local state, entries = KEYS[1], KEYS[2]
local trimmed_field, start, stop = ARGV[1], tonumber(ARGV[2]), tonumber(ARGV[3])

local trimmed = tonumber(redis.call('HGET', state, trimmed_field) or 0)
local kept = redis.call('LLEN', entries)
local from, to = math.max(start - trimmed, 0), math.min(stop - trimmed, kept)
return {trimmed, kept, from < to and redis.call('LRANGE', entries, from, to - 1) or {}}
