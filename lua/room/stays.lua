-- How visits go on and end. Part of sync.lua, after room/slots.lua.
local stays = {}

-- A buyer's slot is free at once, but their pass lasts for the confirmation page.
local FAREWELL_MS = 60000
-- News of a fan's last request or hold takes up to two syncs to get here.
local NEWS_MS = 600

local function due(set, time)
  return redis.call('ZRANGEBYSCORE', set, '-inf', time, 'LIMIT', 0, slots.BATCH)
end

-- Returns whether the number had a slot.
local function vacate(number)
  local state, since = room.state, redis.call('ZSCORE', key.stays, number)
  if not since then
    return false
  end
  redis.call('ZREM', key.stays, number)
  redis.call('ZREM', key.seen, number)
  redis.call('ZREM', key.holders, number)
  state.finished = state.finished + 1
  state.stayed = state.stayed + math.max(0, room.now - since) / 1000
  return true
end

local function finish(number)
  vacate(number)
  redis.call('ZREM', key.leaving, number)
  slots.mark(number, slots.ENDED)
end

local function leave(number)
  if slots.marks(number) == 0 then
    room.state.abandoned = room.state.abandoned + 1
  end
  slots.unlist(number)
  finish(number)
end

-- `pass` has a `number`, and any of `since` (it was admitted then), `seen`, `held_until`, `bought` and `left`.
function stays.update(pass)
  local number = pass.number
  if pass.left then
    return leave(number)
  end
  if not redis.call('ZSCORE', key.seen, number) then
    if pass.held_until then
      redis.call('ZADD', key.leaving, 'XX', 'GT', pass.held_until, number)
    end
    if not pass.since or slots.has_ended(number) or redis.call('ZSCORE', key.leaving, number) then
      return
    end
    -- A live pass with no slot: Redis has lost it.
    slots.unlist(number)
    slots.occupy(number, pass.since, pass.seen or room.now)
  elseif pass.seen then
    redis.call('ZADD', key.seen, 'GT', pass.seen, number)
  end
  if pass.bought then
    vacate(number)
    redis.call('ZADD', key.leaving, math.max(room.now + FAREWELL_MS, pass.held_until or 0), number)
  elseif pass.held_until then
    redis.call('ZADD', key.holders, 'GT', pass.held_until, number)
  end
end

-- Ends the visits whose time in `set` is `span` old, but for holders, who are looked at again when their
-- hold ends.
local function time_out(set, span)
  for _, number in ipairs(due(set, room.now - span - NEWS_MS)) do
    local held_until = redis.call('ZSCORE', key.holders, number)
    if held_until then
      redis.call('ZADD', set, held_until - span, number)
    else
      finish(number)
    end
  end
end

function stays.sweep(idle_ms, stay_ms)
  for _, number in ipairs(due(key.holders, room.now)) do
    redis.call('ZREM', key.holders, number)
  end
  time_out(key.seen, idle_ms)
  time_out(key.stays, stay_ms)
  for _, number in ipairs(due(key.leaving, room.now)) do
    finish(number)
  end
  for _, number in ipairs(due(key.lapses, room.now)) do
    slots.unlist(number)
  end
  for _, proof in ipairs(due(key.proofs, room.now)) do
    redis.call('ZREM', key.proofs, proof)
  end
end
