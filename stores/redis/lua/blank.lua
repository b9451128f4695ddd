-- Empty one entry of a series, if it is still kept.
local state, entries = KEYS[1], KEYS[2]
local trimmed_field, position = ARGV[1], tonumber(ARGV[2])

local index = position - tonumber(redis.call('HGET', state, trimmed_field) or 0)
if index >= 0 and index < redis.call('LLEN', entries) then
  redis.call('LSET', entries, index, '')
end
