-- Holds tickets for one order of the peer's.
-- KEYS: stock, tickets by buyer, holds, their deadlines, the ledger.
-- ARGV: hold, buyer, quantity, the buyer's limit, deadline.
-- Returns "held" (for a repeat too), "purchase_limit" or "sold_out".
local stock, bought, holds, deadlines, ledger = unpack(KEYS)
local hold, buyer, quantity, limit, deadline = unpack(ARGV)

if redis.call("HEXISTS", holds, hold) == 1 then return "held" end
if tonumber(redis.call("GET", stock)) < tonumber(quantity) then return "sold_out" end
if (redis.call("HGET", bought, buyer) or 0) + quantity > tonumber(limit) then return "purchase_limit" end

redis.call("DECRBY", stock, quantity)
redis.call("HINCRBY", bought, buyer, quantity)
redis.call("HSET", holds, hold, buyer .. " " .. quantity)
redis.call("ZADD", deadlines, deadline, hold)
redis.call("XADD", ledger, "*", "hold", hold, "buyer", buyer, "quantity", quantity)
return "held"
