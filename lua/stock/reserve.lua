-- reserve: takes stock for an order, all of it or none. Run again, it finds its own hold.
--
-- Fields    hold, buyer, lines, pass, patience in ms, source, idempotency key, fingerprint, one-time token,
--           how to find what it replaces and by what name, whether it is queued; then the queued request
-- Outcomes  granted and the hold's deadline; status (a repeated key); halted, wait, abandoned, not_open, closed,
--           idempotency_mismatch, in_progress, token_used, nothing_to_replace, too_many_changes,
--           purchase_limit, seat_taken, sold_out, all_held
--
-- k:<key>    the hold and fingerprint of an idempotency key
-- t:<token>  the hold that spent a one-time token
-- q:<hold>   its entry in the queue, the number of attempts, and the last failure
-- luacheck: globals Key fields now after book Book sale terms Lines Counts Holds Find Operations
-- luacheck: globals Sale BUCKET UNDECIDED keep_if join
local ID_LENGTH = 24
-- No failover that loses writes is quicker, so a busier sale is still on the same server.
local FAILOVER_MS = 200
local BUYER_HOLDS_LENGTH = 64 * (ID_LENGTH + 1) - 1

local function shut()
  if sale.status ~= 'open' then return 'halted\0' end
  if now - sale.changed_at > FAILOVER_MS then Sale.notice_new_server() end
  if now < sale.quiet_until then return 'wait\0' end
  if terms.opens ~= '' and now < tonumber(terms.opens) then return 'not_open\0' end
  if terms.closes ~= '' and now >= tonumber(terms.closes) then return 'closed\0' end
end

local function repeated(key, fingerprint)
  local used = Book.kept('k:' .. key)
  if not used then return end
  local id, first = fields('ss', used)
  local hold, answered = Holds.get(id), book:get('r:' .. id)
  if not hold or (hold.state == 'released' and not answered) then return end
  if first ~= fingerprint then return 'idempotency_mismatch\0' end
  if UNDECIDED[hold.state] and not answered and not book:get('q:' .. id) then return 'in_progress\0' end
  return Find.status(hold)
end

local function spent(token)
  local id = book:get('t:' .. token)
  if not id then return end
  local hold = Holds.get(id)
  return hold and UNDECIDED[hold.state] and 'in_progress\0' or 'token_used\0'
end

-- The holds that `hold` is to replace, or nil and a refusal.
local function forerunners(hold, by, name)
  local olds = keep_if(Find.holds(by, name), function(old)
    if by == 'buyer' then return old.state == 'held' end
    return BUCKET[old.state] and old.buyer == hold.buyer
  end)
  if #olds == 0 and by ~= 'buyer' then return nil, 'nothing_to_replace\0' end
  local changes = 0
  for _, old in ipairs(olds) do
    if UNDECIDED[old.state] or old.successor ~= '' then return nil, 'in_progress\0' end
    if old.state == 'sold' and old.changes + 1 > tonumber(terms.max_changes) then return nil, 'too_many_changes\0' end
    changes = math.max(changes, old.changes + (old.state == 'sold' and 1 or 0))
    hold.replaces = join(hold.replaces, old.id)
  end
  hold.by, hold.changes = by, tostring(changes)
  return olds
end

local NONE = {}

-- Counts the hold's lines, or returns the refusal.
local function take(hold, by, name)
  local usage, holds = '', ''
  if hold.buyer ~= '' then usage, holds = Counts.buyer(hold.buyer) end
  local latest = holds ~= '' and Holds.get(holds:sub(1, ID_LENGTH))
  if latest and UNDECIDED[latest.state] then return 'in_progress\0' end

  local olds, refusal = NONE, nil
  if by ~= '' then olds, refusal = forerunners(hold, by, name) end
  if refusal then return refusal end
  local extra, lasting = hold.lines, usage
  for i = 1, #olds do
    extra, lasting = Lines.minus(extra, olds[i].lines), Lines.tally(lasting, olds[i].lines, -1)
  end
  refusal = (hold.buyer ~= '' and Counts.over_limit(lasting, hold.lines)) or Counts.lacking(extra)
  if refusal then return refusal end

  Counts.shift(hold.id, extra, nil, 'held')
  if hold.buyer ~= '' then
    holds = holds == '' and hold.id or (hold.id .. ',' .. holds):sub(1, BUYER_HOLDS_LENGTH)
    Counts.save_buyer(hold.buyer, Lines.tally(usage, extra, 1), holds)
  end
  for i = 1, #olds do
    olds[i].successor = hold.id
    Holds.save(olds[i])
  end
end

local closed

function Operations.reserve(text, start)
  local id, buyer, lines, pass, patience, source, key, fingerprint, once, by, name, queued, rest =
    fields('ssssssssssss', text, start)
  if book:get(id) then
    local own = Holds.get(id)
    return own.state == 'released' and 'abandoned\0' or 'granted\0' .. own.deadline .. '\0'
  end
  if closed == nil then closed = shut() or false end
  local refusal = (key ~= '' and repeated(key, fingerprint)) or closed or (once ~= '' and spent(once))
  if refusal then return refusal end

  local hold = Holds.new(id, queued == '' and 'pending' or 'queued', buyer, lines)
  refusal = take(hold, by, name)
  if refusal then return refusal end
  hold.pass, hold.once = pass, once
  if key ~= '' then Book.keep('k:' .. key, id .. '\0' .. fingerprint .. '\0', terms.keep_responses) end
  if once ~= '' then book:set('t:' .. once, id) end
  if queued == '' then
    hold.watch = after[patience]
  else
    book:set('q:' .. id, redis.call('XADD', Key.queue, '*', id, text:sub(rest)) .. '\0' .. '0\0\0')
  end
  Holds.add(hold, source)
  return 'granted\0' .. hold.deadline .. '\0'
end

-- abandon: undoes a reserve whose outcome the gateway never learnt, even one that is still on its way.
--
-- Fields    hold, source
-- Outcomes  ok
function Operations.abandon(text, start)
  local id, source = fields('ss', text, start)
  local hold, delivery = Holds.get(id), book:get('q:' .. id)
  if not hold then
    hold = Holds.new(id, 'released', '', '')
    hold.watch, hold.page = after[terms.keep_responses], '0'
    Holds.save(hold)
  elseif UNDECIDED[hold.state] and not (delivery and select(2, fields('ss', delivery)) ~= '0') then
    Holds.move(hold, 'released', source)
  end
  return 'ok\0'
end
