-- settle: applies what the backend, a webhook or an operator says. A repeat changes nothing.
--
-- Fields    how to find the holds and by what name, action, its argument (a term in ms, or lines), event id,
--           the order that they join, source, whether the caller made the hold itself, whether the event may
--           wait for its order, whether a response follows; then the response
-- Outcomes  settled, then the former state and the record of each hold found; too_many_events
--
-- e:<order>  events that came before their order
-- x:<event>  an event that has been applied, for those that could otherwise act twice
-- luacheck: globals fields after book Book Sale terms Lines Counts Holds Find Operations BUCKET UNDECIDED join
local ORDER_HOLDS_LENGTH = 1000 * 25
local EARLY_EVENTS_LENGTH = 16384
local FINAL = { refunded = true, replaced = true }

local function can_take_again(hold)
  if hold.buyer ~= '' and Counts.over_limit(Counts.buyer(hold.buyer), hold.lines) then return false end
  return not Counts.lacking(hold.lines)
end

local function attach(hold, order)
  local ids = book:get('o:' .. order) or ''
  hold.order = order
  if #ids < ORDER_HOLDS_LENGTH then book:set('o:' .. order, join(ids, hold.id)) end
end

-- The backend took the order, and what it replaces ends. An order that was changed passes on its payment.
-- An earlier basket is an order of its own, so a payment for it still counts, before this or after.
local function accept(hold, state, source)
  if hold.replaces ~= '' then
    for _, old in ipairs(Holds.list(hold.replaces)) do
      if hold.order == '' and old.order ~= '' then attach(hold, old.order) end
      if hold.by == 'buyer' and old.state == 'sold' then
        Holds.spare(old, hold)
      elseif BUCKET[old.state] or old.state == 'expired' then
        if old.state == 'sold' then state = 'sold' end
        Holds.move(old, hold.by == 'buyer' and 'released' or 'replaced', source)
      end
    end
  end
  Holds.move(hold, state, source)
end

-- Each takes a hold that is not final, the source and the argument.
local Actions = {}

function Actions.hold(hold, source, term)
  if UNDECIDED[hold.state] then
    hold.term = term ~= '' and term or terms.hold
    if term ~= '' or hold.state == 'unresolved' then hold.deadline = after[hold.term] end
    return accept(hold, 'held', source)
  end
  -- Only a longer term moves the deadline, so repeats cannot keep a hold alive.
  if term == '' or hold.term == '' or tonumber(term) <= tonumber(hold.term) then return end
  if hold.state == 'held' or (hold.state == 'expired' and can_take_again(hold)) then
    hold.term, hold.deadline = term, after[term]
    Holds.move(hold, 'held', source)
  end
end

-- 'again' is an operator's second try for a late hold; 'always' is the backend's record, whatever the stock.
function Actions.sell(hold, source, insist)
  if hold.state == 'sold' or (hold.state == 'late' and insist == '') then return end
  if BUCKET[hold.state] then return accept(hold, 'sold', source) end
  local state = (insist == 'always' or can_take_again(hold)) and 'sold' or 'late'
  if state ~= hold.state then Holds.move(hold, state, source) end
end

-- The backend still has the order unpaid, whatever the stock.
function Actions.restore(hold, source)
  if UNDECIDED[hold.state] then return Actions.hold(hold, source, '') end
  if hold.state ~= 'expired' and hold.state ~= 'released' then return end
  hold.term, hold.deadline = terms.hold, after[terms.hold]
  Holds.move(hold, 'held', source)
end

function Actions.release(hold, source)
  if BUCKET[hold.state] == 'held' or hold.state == 'expired' then Holds.move(hold, 'released', source) end
end

function Actions.refund(hold, source)
  Holds.move(hold, 'refunded', source)
end

function Actions.cancel(hold, source)
  if hold.state == 'sold' or hold.state == 'late' then return Actions.refund(hold, source) end
  Actions.release(hold, source)
end

function Actions.unresolved(hold, source)
  if hold.state == 'pending' then Holds.move(hold, 'unresolved', source) end
end

function Actions.keep() end

local function refund_lines(holds, source, lines)
  for _, hold in ipairs(holds) do
    local left = FINAL[hold.state] and hold.lines or Lines.minus(hold.lines, lines)
    if left ~= hold.lines then
      lines = Lines.minus(lines, hold.lines)
      if left == '' then Actions.refund(hold, source) else Holds.move(hold, hold.state, source, left) end
    end
  end
end

local function apply(holds, action, argument, event, source)
  if event ~= '' then
    if book:get('x:' .. event) then return end
    Book.keep('x:' .. event, '', action == 'refund_lines' and terms.keep_ended or terms.keep_responses)
  end
  if action == 'refund_lines' then return refund_lines(holds, source, argument) end
  for i = 1, #holds do
    if not FINAL[holds[i].state] then Actions[action](holds[i], source, argument) end
  end
end

local function keep_for_later(order, action, argument, event)
  local events, latest = Book.kept('e:' .. order) or '', action .. '\0' .. argument .. '\0' .. event .. '\0'
  if #events > EARLY_EVENTS_LENGTH then return 'too_many_events\0' end
  if events:sub(-#latest) ~= latest then Book.keep('e:' .. order, events .. latest, terms.keep_responses) end
  return 'settled\0'
end

local function catch_up(order)
  local events, position = Book.kept('e:' .. order), 1
  if not events then return end
  book:set('e:' .. order, false)
  while position <= #events do
    local action, argument, event
    action, argument, event, position = fields('sss', events, position)
    apply(Find.current(Find.holds('order', order)), action, argument, event, 'early event')
  end
end

local function targets(by, name, action)
  local holds = Find.holds(by, name)
  if by == 'order' then return Find.current(holds) end
  if by == 'hold' then return holds end
  return Find.basket(holds, action == 'refund' or action == 'refund_lines' or action == 'cancel')
end

-- An order may be known by a second id, such as a basket's and then the order's own; both then find it.
local function enrol(hold, order)
  if order == '' or hold.order == order then return false end
  if (book:get('o:' .. order) or ''):find(hold.id, 1, true) then return false end
  attach(hold, order)
  return true
end

function Operations.settle(text, start)
  local by, name, action, argument, event, order, source, own, may_wait, answered, rest =
    fields('ssssssssss', text, start)
  local holds = targets(by, name, action)
  if #holds == 0 and own ~= '' and action ~= 'release' and not book:get('o:' .. order) then
    -- The backend has an order whose hold was lost, and which came too late for the last reconciliation.
    Sale.halt('lost hold')
  end
  if #holds == 0 then
    return by == 'order' and may_wait ~= '' and keep_for_later(name, action, argument, event) or 'settled\0'
  end

  local before, joined = {}, {}
  for i = 1, #holds do
    local hold = holds[i]
    before[i], joined[i] = hold.state, enrol(hold, order) and book:get(hold.id)
    if hold.state == 'held' and hold.watch ~= '' and action ~= 'unresolved' then
      hold.watch = ''
      Holds.save(hold)
      joined[i] = joined[i] and book:get(hold.id)
    end
  end
  apply(holds, action, argument, event, source)
  for i = 1, #holds do
    -- Joining an order is a change, even when the action made none.
    if joined[i] == book:get(holds[i].id) then Holds.move(holds[i], holds[i].state, source) end
  end
  if order ~= '' then catch_up(order) end
  if answered ~= '' and by == 'hold' and not book:get('r:' .. name) then
    Book.keep('r:' .. name, text:sub(rest), terms.keep_responses)
  end

  local outcome = 'settled\0'
  for i = 1, #holds do outcome = outcome .. before[i] .. '\0' .. book:get(holds[i].id) end
  return outcome
end

-- require: checks that there is something to pay for, and keeps it from expiring under the payment.
--
-- Fields    how to find the holds and by what name, patience in ms
-- Outcomes  ok, hold_expired
function Operations.require(text, start)
  local by, name, patience = fields('sss', text, start)
  local holds = targets(by, name, 'sell')
  if #holds == 0 then return 'hold_expired\0' end
  for _, hold in ipairs(holds) do
    local overdue = hold.state == 'held' and tonumber(hold.deadline) <= tonumber(after[0])
    if overdue or not BUCKET[hold.state] then return 'hold_expired\0' end
  end
  for _, hold in ipairs(holds) do
    if hold.state == 'held' then
      hold.watch = after[patience]
      Holds.save(hold)
    end
  end
  return 'ok\0'
end

-- status: reads a hold.
--
-- Fields    hold
-- Outcomes  status, unknown
function Operations.status(text, start)
  local hold = Find.holds('hold', (fields('s', text, start)))[1]
  return hold and Find.status(hold) or 'unknown\0'
end
