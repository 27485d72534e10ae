-- Shared by every room script, after lib/clock.lua. They all take the same keys:
--
-- KEYS[1]   state    JSON: counters, the fleet's settings, the draw
-- KEYS[2]   line     sorted set: number by rank, of fans checked in; rank + 0.5 until a token has come back
-- KEYS[3]   calls    sorted set: number by rank, of fans for whom a slot is being kept
-- KEYS[4]   lapses   sorted set: number by the time when its place in `line` or `calls` lapses
-- KEYS[5]   seen     sorted set: number by last activity, of fans inside
-- KEYS[6]   stays    sorted set: number by time of admission, of fans inside
-- KEYS[7]   holders  sorted set: number by the end of its hold, of fans inside who hold tickets
-- KEYS[8]   leaving  sorted set: number by the end of its pass, of buyers whose slot is already free
-- KEYS[9]   marks    bitmap: bit 2n once number n is admitted, bit 2n + 1 once it has ended
-- KEYS[10]  log      list: the bits of `marks` set most lately, for the gateways' copies
-- KEYS[11]  nodes    hash: each gateway's floor and capacity
-- KEYS[12]  reports  hash: each gateway's census, opaque here
-- KEYS[13]  places   hash: number and visitor by identity, for one_place_per
-- KEYS[14]  proofs   sorted set: used challenges by expiry
-- KEYS[15]  baskets  hash: the end of each hold by its id, for each number in `seen` or `leaving`
-- KEYS[16]  and KEYS[17], scratch
local key = {
  state = KEYS[1], line = KEYS[2], calls = KEYS[3], lapses = KEYS[4], seen = KEYS[5], stays = KEYS[6],
  holders = KEYS[7], leaving = KEYS[8], marks = KEYS[9], log = KEYS[10], nodes = KEYS[11],
  reports = KEYS[12], places = KEYS[13], proofs = KEYS[14], baskets = KEYS[15],
}

local room = {
  now = now_ms(),
  -- A gateway that has not synced for this long no longer counts.
  SILENCE_MS = 2000,
}

do
  local stored = redis.call('GET', key.state)
  room.state = stored and cjson.decode(stored)
end

function room.save()
  local encoded = cjson.encode(room.state)
  redis.call('SET', key.state, encoded)
  return encoded
end

-- Whether Redis may lack writes that the caller has `known` of. After a silence it may have failed over and
-- lost only what another gateway knew.
function room.is_behind(known)
  local state = room.state
  return state.epoch < known.epoch or state.beat < known.beat or state.issued < known.issued
    or room.now - state.beat_at > room.SILENCE_MS
end

-- If so, the script must change nothing, and the caller must run attach.lua.
function room.is_stale(known)
  local state = room.state
  return not state or state.born ~= known.born or state.epoch ~= known.epoch or room.is_behind(known)
end

-- Names this run of Redis, unless an ACL forbids INFO.
function room.server()
  local info = redis.pcall('INFO', 'server')
  return type(info) == 'string' and info:match('run_id:(%x+)') or nil
end

-- If so, the former primary may still be giving out numbers, and none are given here before attach.lua has run.
function room.has_moved()
  return room.state.server ~= room.server()
end

function room.is_drawing()
  return room.state.draw ~= nil and not room.state.draw.made
end

function room.make_draw()
  local draw = room.state.draw
  draw.made, draw.size, draw.changed_at = true, room.state.issued - draw.first, room.now
end

-- Replaces all of the room's data.
function room.replace(state)
  redis.call('UNLINK', unpack(KEYS))
  room.state = state
end

-- An empty room. `born` is its generation: tokens from any other are void.
function room.blank(born)
  return {
    born = born, reset_at = 0, epoch = 0, beat = 0, beat_at = room.now, server = room.server(),
    issued = 0, skipped = 0, resumed_at = 0, cursor = 0, logged = 0,
    admitted = 0, finished = 0, abandoned = 0, occupied = 0, stayed = 0,
    floor = 0, capacity = 0, idle_ms = 0, allowance_at = 0, calls_from = 0, sweeps_from = 0,
  }
end
