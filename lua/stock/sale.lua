-- The sale's own record, the caller's terms, and the check for lost writes.
--
-- ARGV[1]  the latest change that the caller has seen (epoch, seq, time), the revision of the definition that
--          it has, and on a probe the epoch and seq at which it last listed every pool
-- ARGV[2]  the sale's settings
-- luacheck: no unused, globals Key fields book Book now
local FORMAT = '1'
local NEVER = 1e15
-- After a change of server, every gateway gets this long to say what it saw before orders are taken again.
local ROLL_CALL_MS = 1000

local terms = {}
terms.epoch, terms.seq, terms.changed_at, terms.revision, terms.listed = fields('sssss', ARGV[1])
terms.replicated, terms.opens, terms.closes, terms.per_buyer, terms.pool_limits, terms.hold, terms.on_expiry,
  terms.max_changes, terms.keep_changes, terms.keep_ended, terms.keep_responses = fields('sssssssssss', ARGV[2])

local Sale = {}

-- status      open, halted, or missing when Redis has no state for the sale
-- server      the run of Redis that last served it
-- epoch       when it was last opened or reopened
-- seq         the number of its last change, made at `changed_at`
-- due         the earliest alarm
-- pages       how many pages of hold ids there are
local sale = {
  status = 'missing', server = '', revision = '', epoch = 0, seq = 0, changed_at = 0,
  unresolved = 0, queued = 0, late = 0, parked = 0, due = NEVER, halted_at = 0, quiet_until = 0, pages = 0,
}

-- Returns the format if it is one that this script does not know.
function Sale.load()
  local record = book:get('sale')
  if not record then return end
  if fields('s', record) ~= FORMAT then return (fields('s', record)) end
  local _, numbers
  _, sale.status, sale.server, sale.revision, numbers = fields('sssss', record)
  sale.epoch, sale.seq, sale.changed_at, sale.unresolved, sale.queued, sale.late, sale.parked, sale.due,
    sale.halted_at, sale.quiet_until, sale.pages = unpack(cjson.decode(numbers))
end

function Sale.save()
  local record = FORMAT .. '\0' .. sale.status .. '\0' .. sale.server .. '\0' .. sale.revision .. '\0'
    .. string.format('[%d,%d,%d,%d,%d,%d,%d,%d,%d,%d,%d]', sale.epoch, sale.seq, sale.changed_at, sale.unresolved,
      sale.queued, sale.late, sale.parked, sale.due, sale.halted_at, sale.quiet_until, sale.pages) .. '\0'
  if record ~= book:get('sale') then book:set('sale', record) end
  return record
end

function Sale.notice_new_server()
  -- Where an ACL forbids INFO there is no roll call, and lost writes are still noticed.
  local info = redis.pcall('INFO', 'server')
  local server = type(info) == 'string' and info:match('run_id:(%x+)') or sale.server
  if server == sale.server then return end
  if sale.server ~= '' and terms.epoch ~= '0' and terms.replicated == '' then
    sale.quiet_until = now + ROLL_CALL_MS
  end
  sale.server = server
end

function Sale.halt(cause)
  if sale.status == 'open' then Book.event('halt', cause, '', 0) end
  sale.status, sale.halted_at = 'halted', now
end

-- Whether the caller has seen a change that this Redis does not have.
function Sale.lost_writes()
  local epoch, seq = tonumber(terms.epoch), tonumber(terms.seq)
  if epoch ~= sale.epoch then return epoch > sale.epoch end
  if seq >= sale.seq then return seq > sale.seq or tonumber(terms.changed_at) ~= sale.changed_at end
  -- Changes made since a failover reuse the numbers of those that it lost, but not their times.
  local entry = redis.call('XRANGE', Key.log, terms.seq, terms.seq)[1]
  if entry then return entry[2][1] ~= terms.changed_at end
  return #redis.call('XREVRANGE', Key.log, terms.seq, '-', 'COUNT', 1) > 0
end
