-- Empties the room and begins a new generation, in which every earlier token is void.
--
-- KEYS     see room/state.lua
-- ARGV[1]  the generation to end, so that a second run changes nothing
-- Outcome  1, or 0 if Redis holds no state for the room
local old = room.state
if not old then
  return 0
end
if old.born == tonumber(ARGV[1]) then
  room.replace(room.blank(math.max(room.now, old.born + 1)))
  room.state.reset_at = room.state.born
  room.save()
end
return 1
