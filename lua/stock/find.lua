-- The holds that an operation is about, and the table of operations.
--
-- o:<order>  the holds of that order
-- r:<hold>   the backend's response, for a repeated idempotency key or a queued order
-- luacheck: no unused, globals book Book Counts Holds Sweep
local Find = {}

-- By name: a function of the operation's text, and of the position after the name, that returns its outcome.
local Operations = {}

local function keep_if(holds, wanted)
  local kept = {}
  for _, hold in ipairs(holds) do
    if wanted(hold) then kept[#kept + 1] = hold end
  end
  return kept
end

-- `by` is 'hold', 'order' or 'buyer'.
function Find.holds(by, name)
  local holds
  if by == 'hold' then
    holds = { Holds.get(name) }
  elseif by == 'order' then
    holds = Holds.list(book:get('o:' .. name) or '')
  else
    holds = Holds.list(select(2, Counts.buyer(name)))
  end
  for i = 1, #holds do Sweep.age(holds[i]) end
  return holds
end

-- What an order consists of now: not what was taken out of it, unless nothing else is left.
function Find.current(holds)
  local current = keep_if(holds, function(hold) return hold.state ~= 'released' and hold.state ~= 'replaced' end)
  return #current > 0 and current or holds
end

-- A buyer's unpaid holds, and with `paid` the paid ones too. If there are none, a latest hold that expired.
function Find.basket(holds, paid)
  local basket = keep_if(holds, function(hold)
    return hold.state == 'held' or hold.state == 'unresolved' or (paid and hold.state == 'sold')
  end)
  if #basket == 0 and holds[1] and holds[1].state == 'expired' then return { holds[1] } end
  return basket
end

-- Outcome: status, whether the delivery is parked, whether there is a response, the record, the response.
function Find.status(hold)
  local response = Book.kept('r:' .. hold.id)
  local parked = hold.state == 'unresolved' and book:get('q:' .. hold.id)
  return 'status\0' .. (parked and '1' or '') .. '\0' .. (response and '1' or '') .. '\0'
    .. book:get(hold.id) .. (response or '')
end
