-- Runs a batch of operations on one sale, in order, after a bounded sweep.
--
-- KEYS   see book.lua
-- ARGV   two for the terms (see sale.lua), the fields of the book that are sure to be read (one argument each,
--        after their count), then one argument per operation: its name and its fields
-- Reply  the time, the sale's record, the pools that were looked at (on a probe all, unless nothing has changed),
--        the changes made, then one outcome per operation.
--        While the sale has no state, its record is empty and every outcome but open's is `missing`.
--        A caller whose definition is out of date gets only the definition and its revision; nothing is run.
-- luacheck: globals fields now after book seats Book Sale sale terms Counts Holds Sweep Operations split
local first = 4 + ARGV[3]
book:prefetch({ 'sale', unpack(ARGV, 4, first - 1) })

local newer = Sale.load()
if newer then
  return redis.error_reply('FORMAT this sale is stored in format ' .. newer .. ', which needs a newer Anteroom')
end
if sale.status ~= 'missing' and terms.revision ~= sale.revision then
  return { book:get('definition') or '', sale.revision }
end
if sale.status == 'open' and Sale.lost_writes() then Sale.halt('lost writes') end
if sale.due <= now then Sweep.run() end

local reply = { after[0], '', '', '' }
for i = first, #ARGV do
  local name, start = fields('s', ARGV[i])
  local possible = sale.status ~= 'missing' or name == 'open'
  reply[i - first + 5] = possible and Operations[name](ARGV[i], start) or 'missing\0'
end
if sale.status == 'missing' then return reply end

Holds.save_page()
reply[4] = Book.commit(sale, terms.keep_changes)
local also = {}
if terms.listed ~= '' then
  Sale.notice_new_server()
  if terms.listed ~= string.format('%d:%d', sale.epoch, sale.seq) then also = split(book:get('pools')) end
end
reply[2], reply[3] = Sale.save(), Counts.save_pools(also)
book:flush()
seats:flush()
return reply
