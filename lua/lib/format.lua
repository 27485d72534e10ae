-- Marks the data with its format, unless it is marked already.
--
-- KEYS[1]  the format marker
-- ARGV[1]  the format that this gateway writes
-- Outcome  the format of the data
local format = redis.call('GET', KEYS[1])
if format then
  return format
end
redis.call('SET', KEYS[1], ARGV[1])
return ARGV[1]
