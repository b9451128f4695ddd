-- Take or renew the lease, by the server's clock. Returns 1 if the caller now holds it.
-- It lapses by its own field, not by EXPIRE: the volatile-* eviction policies may take any key that expires.
local lease = KEYS[1]
local holder, seconds = ARGV[1], tonumber(ARGV[2])

local time = redis.call('TIME')
local now = tonumber(time[1]) + tonumber(time[2]) / 1e6
local held = redis.call('HMGET', lease, 'holder', 'until')
if held[1] and held[1] ~= holder and now < tonumber(held[2]) then
  return 0
end
redis.call('HSET', lease, 'holder', holder, 'until', string.format('%.6f', now + seconds))
return 1
