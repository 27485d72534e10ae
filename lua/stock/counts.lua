-- What is out: by pool, by seat and by buyer.
--
-- p:<pool>   total, held, sold, and what a mirrored shop has held and sold by itself
-- b:<buyer>  the sums by pool that they hold or have bought, and their latest holds, newest first
-- luacheck: no unused, globals fields book seats terms parsed Lines join without
local Counts = {}
local EMPTY = '[0,0,0,0,0]'

local pools = setmetatable({}, { __index = function(known, name)
  local counts = cjson.decode(book:get('p:' .. name) or EMPTY)
  known[name] = { total = counts[1], held = counts[2], sold = counts[3], shop_held = counts[4], shop_sold = counts[5] }
  return known[name]
end })

function Counts.buyer(buyer)
  local record = book:get('b:' .. buyer)
  if not record then return '', '' end
  local usage, holds = fields('ss', record)
  return usage, holds
end

function Counts.save_buyer(buyer, usage, holds)
  book:set('b:' .. buyer, (usage ~= '' or holds ~= '') and usage .. '\0' .. holds .. '\0')
end

local per_buyer = tonumber(terms.per_buyer)

-- The refusal, if a buyer who has `usage` may not add `text`.
function Counts.over_limit(usage, text)
  local has, wants = parsed[usage], parsed[text]
  if per_buyer and has.total + wants.total > per_buyer then
    return 'purchase_limit\0\0' .. per_buyer .. '\0' .. has.total .. '\0'
  end
  if terms.pool_limits == '' then return end
  for pool, quantity in pairs(wants.by_pool) do
    local limit, had = parsed[terms.pool_limits].by_pool[pool], has.by_pool[pool] or 0
    if limit and had + quantity > limit then
      return 'purchase_limit\0' .. pool .. '\0' .. limit .. '\0' .. had .. '\0'
    end
  end
end

-- The refusal, if there is no stock for `text`. What can never be had is named before what may yet return.
function Counts.lacking(text)
  local lines, refusal = parsed[text], nil
  if lines.seated then
    for _, line in ipairs(lines) do
      if line.seat and seats:get(line.seat) then return 'seat_taken\0' .. line.seat .. '\0' end
    end
  end
  for name, quantity in pairs(lines.by_pool) do
    local pool = pools[name]
    local unsold = pool.total - pool.sold - pool.shop_sold
    if quantity > unsold then return 'sold_out\0' .. name .. '\0' end
    if quantity > unsold - pool.held - pool.shop_held then refusal = 'all_held\0' .. name .. '\0' end
  end
  return refusal
end

-- Moves lines between 'held', 'sold' and nil, which is available. The buyer is the caller's to count.
function Counts.shift(id, text, from, to)
  local lines = parsed[text]
  for i = 1, #lines do
    local line = lines[i]
    local pool = pools[line.pool]
    if from then pool[from] = pool[from] - line.quantity end
    if to then pool[to] = pool[to] + line.quantity end
    -- The backend's own record may name a seat that is taken. It is free again once nobody has it.
    if line.seat and not (from and to) then
      local holders = (to and join or without)(seats:get(line.seat) or '', id)
      seats:set(line.seat, holders ~= '' and holders)
    end
  end
end

-- Writes the pools that changed. Returns the name and counts of each that was looked at, and of those in `also`.
function Counts.save_pools(also)
  local levels, names = {}, {}
  for i, name in ipairs(also) do names[i] = 'p:' .. name end
  book:prefetch(names)
  for i, name in ipairs(also) do
    if not rawget(pools, name) then levels[#levels + 1] = name .. '\0' .. (book:get(names[i]) or EMPTY) .. '\0' end
  end
  for name, pool in pairs(pools) do
    local record = string.format('[%d,%d,%d,%d,%d]', pool.total, pool.held, pool.sold, pool.shop_held, pool.shop_sold)
    if record ~= (book:get('p:' .. name) or EMPTY) then book:set('p:' .. name, record) end
    levels[#levels + 1] = name .. '\0' .. record .. '\0'
  end
  return table.concat(levels)
end
