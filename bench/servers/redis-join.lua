-- Puts a fan at the back of the peer's line.
-- KEYS: the line, its counter. ARGV: the fan. Returns how many are ahead.
redis.call("ZADD", KEYS[1], "NX", redis.call("INCR", KEYS[2]), ARGV[1])
return redis.call("ZRANK", KEYS[1], ARGV[1])
