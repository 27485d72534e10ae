-- A hold's record, kept under its id, and the one way in which it changes.
--
-- deadline   when it expires, once held; `term` is the longest term that it was given
-- watch      pending: when it turns unresolved; held: until when a payment protects it; ended: when to forget it
-- replaces   the holds that end if the backend accepts this one; each names it as its `successor`
-- by         how those were found: by 'order' or by 'buyer'
-- changes    how often a paid order was replaced to arrive at this one
-- page       i:<page> lists the holds that one call made
-- moved      when its state, lines or order last changed
-- luacheck: no unused, globals Key fields after book Book sale terms Lines Counts split without
local Holds = {}

local BUCKET = { pending = 'held', queued = 'held', unresolved = 'held', held = 'held', sold = 'sold' }
local UNDECIDED = { pending = true, queued = true, unresolved = true }
local ENDED = { released = true, expired = true, refunded = true, replaced = true }
local TALLIED = { unresolved = true, queued = true, late = true }

local loaded = {}

function Holds.get(id)
  if loaded[id] then return loaded[id] end
  local record = book:get(id)
  if not record then return nil end
  local _, state, deadline, created, order, buyer, pass, lines, watch, term, replaces, by, successor, changes, once,
    page, moved = fields('sssssssssssssssss', record)
  loaded[id] = {
    id = id, state = state, deadline = deadline, created = created, order = order, buyer = buyer, pass = pass,
    lines = lines, watch = watch, term = term, replaces = replaces, by = by, successor = successor, changes = changes,
    once = once, page = page, moved = moved,
  }
  return loaded[id]
end

function Holds.list(ids)
  local names, holds = split(ids), {}
  if #names > 1 then book:prefetch(names) end
  for _, id in ipairs(names) do holds[#holds + 1] = Holds.get(id) end
  return holds
end

function Holds.forget(hold)
  loaded[hold.id] = nil
  book:set(hold.id, false)
end

-- When time alone will change the hold, if ever.
function Holds.alarm(hold)
  if hold.state == 'held' then
    return hold.watch ~= '' and tonumber(hold.watch) > tonumber(hold.deadline) and hold.watch or hold.deadline
  end
  return hold.watch ~= '' and hold.watch or nil
end

function Holds.save(hold)
  local record = hold.id .. '\0' .. hold.state .. '\0' .. hold.deadline .. '\0' .. hold.created .. '\0'
    .. hold.order .. '\0' .. hold.buyer .. '\0' .. hold.pass .. '\0' .. hold.lines .. '\0' .. hold.watch .. '\0'
    .. hold.term .. '\0' .. hold.replaces .. '\0' .. hold.by .. '\0' .. hold.successor .. '\0' .. hold.changes .. '\0'
    .. hold.once .. '\0' .. hold.page .. '\0' .. hold.moved .. '\0'
  book:set(hold.id, record)
  local alarm = Holds.alarm(hold)
  if alarm then Book.wake(alarm, hold.id) end
  return record
end

-- What the hold adds to the counts: a replacement takes only what its forerunners do not have.
local function footprint(hold)
  local lines = hold.lines
  if hold.replaces ~= '' then
    for _, old in ipairs(Holds.list(hold.replaces)) do
      if BUCKET[old.state] then lines = Lines.minus(lines, old.lines) end
    end
  end
  return lines
end

local function count(hold, from, to)
  if from == to then return end
  local lines = footprint(hold)
  Counts.shift(hold.id, lines, from, to)
  if hold.buyer ~= '' and not (from and to) then
    local usage, holds = Counts.buyer(hold.buyer)
    Counts.save_buyer(hold.buyer, Lines.tally(usage, lines, to and 1 or -1), holds)
  end
end

local function recount(hold, state, lines)
  local from, to = BUCKET[hold.state], BUCKET[state]
  local successor = hold.successor ~= '' and Holds.get(hold.successor)
  if successor then count(successor, 'held', nil) end
  if lines then
    count(hold, from, nil)
    hold.lines, from = lines, nil
  end
  count(hold, from, to)
  hold.state = state
  if successor then count(successor, nil, 'held') end
end

-- Lets `old` stand beside the hold that was to replace it.
function Holds.spare(old, successor)
  count(successor, 'held', nil)
  successor.replaces, old.successor = without(successor.replaces, old.id), ''
  count(successor, nil, 'held')
  Holds.save(old)
end

local function drop_delivery(id)
  local delivery = book:get('q:' .. id)
  if not delivery then return end
  redis.call('XDEL', Key.queue, (fields('s', delivery)))
  redis.call('ZREM', Key.leases, id)
  sale.parked = sale.parked - redis.call('ZREM', Key.parked, id)
  book:set('q:' .. id, false)
end

local function decided(hold, was)
  if was ~= 'pending' then drop_delivery(hold.id) end
  if hold.once ~= '' and hold.state == 'released' and hold.term == '' then book:set('t:' .. hold.once, false) end
  if hold.replaces == '' then return end
  for _, old in ipairs(Holds.list(hold.replaces)) do
    old.successor = ''
    Holds.save(old)
  end
  hold.replaces = ''
end

-- Gives the hold a state and, optionally, fewer lines; counts follow, and the ledger is written.
function Holds.move(hold, state, source, lines)
  local was = hold.state
  if lines or BUCKET[was] ~= BUCKET[state] then recount(hold, state, lines) else hold.state = state end
  if TALLIED[was] then sale[was] = sale[was] - 1 end
  if TALLIED[state] then sale[state] = sale[state] + 1 end
  if UNDECIDED[was] and not UNDECIDED[state] then decided(hold, was) end
  if state ~= was then
    -- Nobody pays for an order that the backend refused, and a crowd can make many of those.
    local keep = was == 'pending' and state == 'released' and terms.keep_responses or terms.keep_ended
    hold.watch = ENDED[state] and after[keep] or ''
  end
  hold.moved = after[0]
  Book.journal(was, source, Holds.save(hold))
end

local page, page_name = {}, nil

-- Saves a new hold whose lines are counted already.
function Holds.add(hold, source)
  if not page_name then
    sale.pages = sale.pages + 1
    page_name = string.format('%d', sale.pages)
  end
  hold.page, page[#page + 1] = page_name, hold.id
  if TALLIED[hold.state] then sale[hold.state] = sale[hold.state] + 1 end
  Book.journal('', source, Holds.save(hold))
end

function Holds.new(id, state, buyer, lines)
  return {
    id = id, state = state, deadline = after[terms.hold], created = after[0], order = '', buyer = buyer, pass = '',
    lines = lines, watch = '', term = '', replaces = '', by = '', successor = '', changes = '0', once = '', page = '',
    moved = after[0],
  }
end

function Holds.save_page()
  if page_name then book:set('i:' .. page_name, table.concat(page, ',')) end
end
