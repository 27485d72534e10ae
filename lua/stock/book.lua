-- One sale's keys. A call reads what it needs at once, works in memory, and writes the result at once.
--
-- KEYS  book    hash: the sale, its pools, holds, buyers, orders, tokens and responses
--       seats   hash: seat -> the holds that have it: one, unless the backend itself sold it twice
--       due     sorted set: groups of fields of the book, by when they need a look
--       log     stream: the ledger; one entry per call, whose id is the number of its last change
--       queue   stream: requests still to be delivered
--       leases  sorted set: hold -> when its request may be claimed again
--       parked  sorted set: hold -> when its delivery was given up
--
-- Arguments, records and outcomes are fields that each end with a zero byte.
-- luacheck: no unused
local Key = {
  book = KEYS[1], seats = KEYS[2], due = KEYS[3], log = KEYS[4],
  queue = KEYS[5], leases = KEYS[6], parked = KEYS[7],
}
local fields = struct.unpack

local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)

-- Formatting a number is slow, and a batch needs the same few again and again.
local after = setmetatable({}, { __index = function(times, ms)
  times[ms] = string.format('%d', now + ms)
  return times[ms]
end })

-- Lua's stack cannot take a longer argument list.
local MOST_ARGUMENTS = 4000

local function call_in_parts(command, key, arguments)
  for first = 1, #arguments, MOST_ARGUMENTS do
    redis.call(command, key, unpack(arguments, first, math.min(first + MOST_ARGUMENTS - 1, #arguments)))
  end
end

-- A hash behind a cache, in which false means absent.
local Hash = {}
Hash.__index = Hash

function Hash:prefetch(names)
  local known = self.known
  for first = 1, #names, MOST_ARGUMENTS do
    local last = math.min(first + MOST_ARGUMENTS - 1, #names)
    local values = redis.call('HMGET', self.key, unpack(names, first, last))
    for i = first, last do
      if known[names[i]] == nil then known[names[i]] = values[i - first + 1] end
    end
  end
end

function Hash:get(name)
  local value = self.known[name]
  if value == nil then
    value = redis.call('HGET', self.key, name)
    self.known[name] = value
  end
  return value
end

function Hash:set(name, value)
  self.known[name], self.changed[name] = value, value
end

function Hash:flush()
  local set, count, deleted = {}, 0, {}
  for name, value in pairs(self.changed) do
    if value then
      set[count + 1], set[count + 2], count = name, value, count + 2
    else
      deleted[#deleted + 1] = name
    end
  end
  call_in_parts('HSET', self.key, set)
  call_in_parts('HDEL', self.key, deleted)
end

local book = setmetatable({ key = Key.book, known = {}, changed = {} }, Hash)
local seats = setmetatable({ key = Key.seats, known = {}, changed = {} }, Hash)

local Book = {}
local alarms, changes, change_count = {}, {}, 0

-- Has the sweep look at a field at that time. Alarms are never taken back: a stale one does nothing.
function Book.wake(at, name)
  local group = alarms[at]
  if group then group[#group + 1] = name else alarms[at] = { at, name } end
end

-- Sets a field that the sweep deletes after `ms`.
function Book.keep(name, value, ms)
  book:set(name, after[ms] .. '\0' .. value)
  Book.wake(after[ms], name)
end

function Book.kept(name)
  local record = book:get(name)
  return record and record:sub(select(2, fields('s', record)))
end

-- Adds a change to the ledger: the hold's former state, who caused it, and its new record.
function Book.journal(was, source, record)
  changes[change_count + 1] = was .. '\0' .. source .. '\0'
  changes[change_count + 2] = record
  change_count = change_count + 2
end

-- Writes the alarms and the ledger, and notes both in `sale`. Returns the changes.
function Book.commit(sale, changes_to_keep)
  local due = {}
  for at, group in pairs(alarms) do
    due[#due + 1] = at
    due[#due + 1] = table.concat(group, ',')
    sale.due = math.min(sale.due, tonumber(at))
  end
  call_in_parts('ZADD', Key.due, due)
  if change_count == 0 then return '' end
  sale.seq, sale.changed_at = sale.seq + change_count / 2, now
  local text = table.concat(changes)
  local oldest = string.format('%d', math.max(sale.seq - changes_to_keep, 0))
  redis.call('XADD', Key.log, 'MINID', '~', oldest, string.format('%d-0', sale.seq), after[0], text)
  return text
end

-- Adds to the ledger a change that is about the sale or a pool, not a hold.
function Book.event(kind, source, pool, by)
  Book.journal('*', source, kind .. '\0' .. pool .. '\0' .. string.format('%d', by) .. '\0')
end
