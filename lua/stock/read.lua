-- Reading a sale in bounded parts.
-- luacheck: globals Key fields book sale Find Operations split
local MOST_PAGES, MOST_HOLDS = 500, 1000

-- holds: lists holds, oldest page first.
--
-- Fields    the first page, a state to keep or nothing for all
-- Outcomes  holds, the next page or nothing at the end, then each hold's record
function Operations.holds(text, start)
  local first, state = fields('ss', text, start)
  local names, ids, next_page = {}, {}, tonumber(first)
  for page = next_page, math.min(next_page + MOST_PAGES, sale.pages) do names[#names + 1] = 'i:' .. page end
  book:prefetch(names)
  for _, name in ipairs(names) do
    if #ids >= MOST_HOLDS then break end
    for _, id in ipairs(split(book:get(name) or '')) do ids[#ids + 1] = id end
    next_page = next_page + 1
  end
  local found = { 'holds\0' .. (next_page <= sale.pages and next_page or '') .. '\0' }
  book:prefetch(ids)
  for _, id in ipairs(ids) do
    local record = book:get(id)
    if record and (state == '' or select(2, fields('ss', record)) == state) then found[#found + 1] = record end
  end
  return table.concat(found)
end

-- find: lists the holds of an order or a buyer.
--
-- Fields    how to find them and by what name
-- Outcomes  as for holds
function Operations.find(text, start)
  local by, name = fields('ss', text, start)
  local found = { 'holds\0\0' }
  for _, hold in ipairs(Find.holds(by, name)) do found[#found + 1] = book:get(hold.id) end
  return table.concat(found)
end

-- changes: reads the ledger.
--
-- Fields    the number of the first change wanted
-- Outcomes  changes, then for each entry: the number of its last change, its time, its length, its changes
function Operations.changes(text, start)
  local found = { 'changes\0' }
  for _, entry in ipairs(redis.call('XRANGE', Key.log, (fields('s', text, start)), '+', 'COUNT', 50)) do
    local at, changes = entry[2][1], entry[2][2]
    found[#found + 1] = entry[1]:match('%d+') .. '\0' .. at .. '\0' .. #changes .. '\0' .. changes
  end
  return table.concat(found)
end

-- seats: lists the seats that are held or sold.
--
-- Outcomes  seats, then their names
function Operations.seats()
  return 'seats\0' .. table.concat(redis.call('HKEYS', Key.seats), ',') .. '\0'
end
