-- Polls from inside the horizon: lists each fan, calls whoever is next, and turns calls into passes.
--
-- KEYS     see room/state.lua
-- ARGV[1]  JSON: `known`, and `fans`, each with a `number`, a `rank` and when their presence `lapses_at`
-- Outcome  nil if the caller is stale; else for each fan { 'waiting', how many are listed before them },
--          { 'admitted', since when } or { 'ended', 0 }
local call = cjson.decode(ARGV[1])
if room.is_stale(call.known) then
  return false
end

for _, fan in ipairs(call.fans) do
  if slots.marks(fan.number) == 0 then
    redis.call('ZADD', key.lapses, fan.lapses_at, fan.number)
    if not redis.call('ZSCORE', key.calls, fan.number) then
      redis.call('ZADD', key.line, fan.rank, fan.number)
    end
  end
end
slots.call_next()

-- A call made before a pause, or before max_active was lowered, waits too.
local vacancies = slots.limit() - redis.call('ZCARD', key.seen)

local function answer(fan)
  local marks = slots.marks(fan.number)
  if marks == slots.ADMITTED then
    return { 'admitted', tonumber(redis.call('ZSCORE', key.stays, fan.number)) or room.now }
  elseif marks ~= 0 then
    return { 'ended', 0 }
  elseif vacancies > 0 and redis.call('ZSCORE', key.calls, fan.number) then
    vacancies = vacancies - 1
    slots.unlist(fan.number)
    slots.occupy(fan.number, room.now, room.now)
    return { 'admitted', room.now }
  end
  return { 'waiting', slots.listed_before(fan.rank) }
end

local answers = {}
for i, fan in ipairs(call.fans) do
  answers[i] = answer(fan)
end
room.save()
return answers
