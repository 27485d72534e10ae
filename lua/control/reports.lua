-- Reads what report.lua keeps.
--
-- KEYS[1]  the gateways' reports
-- Outcome  the reports
return redis.call('HVALS', KEYS[1])
