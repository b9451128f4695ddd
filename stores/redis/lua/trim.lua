-- Free the entries of a series before `stop`, and count them so that the others keep their positions.
local state, entries = KEYS[1], KEYS[2]
local trimmed_field, stop = ARGV[1], tonumber(ARGV[2])

local trimmed = tonumber(redis.call('HGET', state, trimmed_field) or 0)
local surplus = math.min(stop - trimmed, redis.call('LLEN', entries))
if surplus > 0 then
  redis.call('LTRIM', entries, surplus, -1)
  redis.call('HINCRBY', state, trimmed_field, surplus)
  redis.call('HDEL', state, 'padded')
end
