-- Reads fields of the changes that append.lua keeps.
--
-- KEYS[1]  the changes
-- ARGV     the fields
-- Outcome  their values, with nil for a missing one
return redis.call('HMGET', KEYS[1], unpack(ARGV))
