-- An order's lines, written `pool:quantity` or `pool:1:seat` and joined by commas.
-- luacheck: no unused
local Lines = {}

-- By text: the lines, their `total`, and the sum `by_pool`. Shared, so never to be changed.
local parsed = setmetatable({}, { __index = function(known, text)
  local lines = { total = 0, by_pool = {} }
  for pool, quantity, seat in text:gmatch('([^:,]+):(%d+):?([^,]*)') do
    quantity = tonumber(quantity)
    lines[#lines + 1] = { pool = pool, quantity = quantity, seat = seat ~= '' and seat or nil }
    lines.total = lines.total + quantity
    lines.by_pool[pool] = (lines.by_pool[pool] or 0) + quantity
    lines.seated = lines.seated or seat ~= ''
  end
  known[text] = lines
  return lines
end })

-- What is left of `text` once `less` is taken from it. A seat only cancels the same seat.
function Lines.minus(text, less)
  local owed, left = {}, {}
  for _, line in ipairs(parsed[less]) do
    local name = line.pool .. ':' .. (line.seat or '')
    owed[name] = (owed[name] or 0) + line.quantity
  end
  for _, line in ipairs(parsed[text]) do
    local name = line.pool .. ':' .. (line.seat or '')
    local taken = math.min(owed[name] or 0, line.quantity)
    owed[name] = (owed[name] or 0) - taken
    if taken < line.quantity then
      left[#left + 1] = line.pool .. ':' .. (line.quantity - taken) .. (line.seat and ':' .. line.seat or '')
    end
  end
  return table.concat(left, ',')
end

-- The sums by pool of `usage` plus `sign` times `text`.
function Lines.tally(usage, text, sign)
  if usage == '' and sign > 0 and not parsed[text].seated then return text end
  local sums, left = {}, {}
  for pool, quantity in pairs(parsed[usage].by_pool) do sums[pool] = quantity end
  for pool, quantity in pairs(parsed[text].by_pool) do sums[pool] = (sums[pool] or 0) + sign * quantity end
  for pool, quantity in pairs(sums) do
    if quantity > 0 then left[#left + 1] = pool .. ':' .. quantity end
  end
  return table.concat(left, ',')
end

local function split(list)
  local items = {}
  for item in list:gmatch('[^,]+') do items[#items + 1] = item end
  return items
end

local function join(list, item)
  return list == '' and item or list .. ',' .. item
end

local function without(ids, id)
  return ((',' .. ids):gsub(',' .. id, ''):sub(2))
end
