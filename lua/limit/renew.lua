-- Extends the leases of concurrency slots that are still in use. A slot that was freed meanwhile stays free.
--
-- KEYS[i]      the slots of one client of one limit
-- ARGV[1]      the length of a lease, in milliseconds
-- ARGV[i + 1]  the id of the slot in KEYS[i]
-- Outcome      nothing
-- luacheck: read globals now_ms
local lapses = now_ms() + ARGV[1]
for i, key in ipairs(KEYS) do
  redis.call('ZADD', key, 'XX', lapses, ARGV[i + 1])
  redis.call('PEXPIRE', key, ARGV[1])
end
