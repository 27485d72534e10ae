-- What time does: a pending hold turns unresolved, a held one expires, and an ended one is forgotten.
-- luacheck: no unused, globals Key NEVER fields now book sale terms Counts Holds without
local Sweep = {}

local MOST_PER_SWEEP = 400
local ON_EXPIRY = { release = 'expired', keep = 'unresolved', sell = 'sold' }

local function unlist(name, id)
  local ids = without(book:get(name) or '', id)
  book:set(name, ids ~= '' and ids)
end

local function forget(hold)
  unlist('i:' .. hold.page, hold.id)
  if hold.order ~= '' then unlist('o:' .. hold.order, hold.id) end
  if hold.buyer ~= '' then
    local usage, holds = Counts.buyer(hold.buyer)
    Counts.save_buyer(hold.buyer, usage, without(holds, hold.id))
  end
  Holds.forget(hold)
end

-- Brings a live hold up to date. Returns true if it is an ended one, and due to be forgotten.
function Sweep.age(hold)
  local alarm = Holds.alarm(hold)
  if not alarm or tonumber(alarm) > now then return false end
  if hold.state == 'pending' then
    Holds.move(hold, 'unresolved', 'no answer')
  elseif hold.state == 'held' then
    Holds.move(hold, ON_EXPIRY[terms.on_expiry], 'deadline')
  else
    return true
  end
end

local function look_at(name)
  if name:byte(2) == 58 then -- ':', so not a hold
    local record = book:get(name)
    if record and tonumber((fields('s', record))) <= now then book:set(name, false) end
    return
  end
  local hold = Holds.get(name)
  if hold and Sweep.age(hold) then forget(hold) end
end

function Sweep.run()
  local groups = redis.call('ZRANGE', Key.due, 0, 100)
  local names, taken = {}, 0
  sale.due = NEVER
  for i, group in ipairs(groups) do
    local at = tonumber(group:match('%d+'))
    if at > now or i > 100 or #names >= MOST_PER_SWEEP then
      sale.due = at
      break
    end
    for name in group:gmatch(',([^,]+)') do names[#names + 1] = name end
    taken = i
  end
  book:prefetch(names)
  for _, name in ipairs(names) do look_at(name) end
  if taken > 0 then redis.call('ZREMRANGEBYRANK', Key.due, 0, taken - 1) end
end
