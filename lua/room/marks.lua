-- Merges one page of a gateway's copy of `marks` with Redis's.
--
-- KEYS     see room/state.lua
-- ARGV[1]  the generation
-- ARGV[2]  the page's offset, and ARGV[3] its size, in bytes
-- ARGV[4]  the gateway's copy, without its trailing zeros
-- Outcome  nil in another generation; else the merged page, which may be short
if not room.state or room.state.born ~= tonumber(ARGV[1]) then
  return false
end
local offset, theirs = tonumber(ARGV[2]), ARGV[4]
local ours = redis.call('GETRANGE', key.marks, offset, offset + ARGV[3] - 1)
if theirs == '' or theirs == ours then
  return ours
end
redis.call('MSET', KEYS[16], ours, KEYS[17], theirs)
redis.call('BITOP', 'OR', KEYS[16], KEYS[16], KEYS[17])
local merged = redis.call('GET', KEYS[16])
redis.call('SETRANGE', key.marks, offset, merged)
redis.call('DEL', KEYS[16], KEYS[17])
return merged
