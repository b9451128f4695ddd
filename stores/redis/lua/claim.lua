-- Mark a test as being restored, which bars publishing, unless its head is in use. Returns 1 if it is marked.
local state, blobs = KEYS[1], KEYS[2]

if redis.call('HEXISTS', state, 'restoring') == 0 and redis.call('EXISTS', state, blobs) > 0 then
  return 0
end
redis.call('HSET', state, 'restoring', 1)
return 1
