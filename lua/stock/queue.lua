-- Queued orders. New ones are read from the stream in order; once claimed, each has a lease, and is
-- claimed again when that runs out, whether its gateway died or asked for a later try.
--
-- queue  the last entry that was claimed, and the time up to which the rate is used
-- luacheck: globals Key fields now after book sale terms Holds Operations split

-- A consumer that comes this late may still use the rate that it missed.
local RATE_SLACK_MS = 200

local function note(id, attempts, reason)
  local entry, had, former = fields('sss', book:get('q:' .. id))
  book:set('q:' .. id, entry .. '\0' .. (attempts or had) .. '\0' .. (reason or former) .. '\0')
end

local function lease(id, payload, ms)
  local hold, attempts = Holds.get(id), select(2, fields('ss', book:get('q:' .. id))) + 1
  note(id, attempts)
  redis.call('ZADD', Key.leases, after[ms], id)
  hold.deadline = after[terms.hold]
  return attempts .. '\0' .. #payload .. '\0' .. Holds.save(hold) .. payload
end

-- claim: leases orders to the caller. A lost reply only delays them until the lease ends.
--
-- Fields    the most to take, ms between two deliveries across the fleet (or 0), the lease in ms
-- Outcomes  claimed, then for each: attempt, the request's length, the hold's record, the request
function Operations.claim(text, start)
  local most, interval, ms = fields('sss', text, start)
  local cursor, used = fields('ss', book:get('queue') or '0-0\0' .. '0\0')
  most, interval, used = tonumber(most), tonumber(interval), math.max(tonumber(used), now - RATE_SLACK_MS)
  if interval > 0 then most = math.min(most, math.floor((now - used) / interval) + 1) end
  if most < 1 then return 'claimed\0' end

  local claimed = {}
  for _, id in ipairs(redis.call('ZRANGEBYSCORE', Key.leases, '-inf', after[0], 'LIMIT', 0, most)) do
    local entry = fields('s', book:get('q:' .. id))
    claimed[#claimed + 1] = lease(id, redis.call('XRANGE', Key.queue, entry, entry)[1][2][2], ms)
  end
  if #claimed < most then
    for _, entry in ipairs(redis.call('XRANGE', Key.queue, '(' .. cursor, '+', 'COUNT', most - #claimed)) do
      cursor, claimed[#claimed + 1] = entry[1], lease(entry[2][1], entry[2][2], ms)
    end
  end
  if #claimed > 0 then
    book:set('queue', cursor .. '\0' .. string.format('%.3f', used + #claimed * interval) .. '\0')
  end
  return 'claimed\0' .. table.concat(claimed)
end

-- postpone: tries a delivery again later or, with no delay given, parks it as a dead letter.
--
-- Fields    hold, delay in ms, reason
-- Outcomes  ok
function Operations.postpone(text, start)
  local id, delay, reason = fields('sss', text, start)
  local hold = Holds.get(id)
  if not hold or hold.state ~= 'queued' then return 'ok\0' end
  note(id, nil, reason)
  if delay ~= '' then
    redis.call('ZADD', Key.leases, after[delay], id)
  else
    redis.call('ZREM', Key.leases, id)
    sale.parked = sale.parked + redis.call('ZADD', Key.parked, after[0], id)
    Holds.move(hold, 'unresolved', 'parked')
  end
  return 'ok\0'
end

-- parked: lists dead letters, oldest first.
--
-- Fields    the first and last position
-- Outcomes  parked, then for each: attempts, reason, the hold's record
function Operations.parked(text, start)
  local first, last = fields('ss', text, start)
  local letters = { 'parked\0' }
  for _, id in ipairs(redis.call('ZRANGE', Key.parked, first, last)) do
    local _, attempts, reason = fields('sss', book:get('q:' .. id))
    letters[#letters + 1] = attempts .. '\0' .. reason .. '\0' .. book:get(id)
  end
  return table.concat(letters)
end

-- replay: puts dead letters back in the queue.
--
-- Fields    holds, source
-- Outcomes  replayed and how many were parked
function Operations.replay(text, start)
  local ids, source = fields('ss', text, start)
  local replayed = 0
  for _, id in ipairs(split(ids)) do
    if redis.call('ZREM', Key.parked, id) == 1 then
      -- Not 0: the backend may have taken an earlier try.
      note(id, 1)
      redis.call('ZADD', Key.leases, after[0], id)
      Holds.move(Holds.get(id), 'queued', source)
      replayed = replayed + 1
    end
  end
  sale.parked = sale.parked - replayed
  return 'replayed\0' .. replayed .. '\0'
end
