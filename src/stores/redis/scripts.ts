// The store's Lua. KEYS[1] is always the cluster's state hash. Lua prints large numbers rounded, hence the formats.
import { script } from './link.js';

const MICROS = `local time = redis.call('TIME')
local micros = time[1] * 1000000 + time[2]`;

// At least the time in microseconds, so that a counter does not repeat after Redis has lost writes.
const ADVANCE = `local function advance(counter)
  ${MICROS}
  local last = tonumber(redis.call('HGET', KEYS[1], counter) or 0)
  local value = string.format('%.0f', last and last >= micros and last < 2^53 - 1 and last + 1 or micros)
  redis.call('HSET', KEYS[1], counter, value)
  return value
end`;

// A field that does not begin with a revision is given a version from its hash, and is returned behind that.
const FIELDS = `local function version(field)
  local digits = string.match(field, '^([1-9]%d*) ')
  if digits and tonumber(digits) < 2^53 then return digits, true end
  return 'x' .. redis.sha1hex(field), false
end
local function readable(field)
  if not field then return '' end
  local text, sound = version(field)
  return sound and field or text .. ' ' .. field
end`;

// A write that changes nothing. A replica refuses it, where it would answer a read with old data.
const ON_PRIMARY = `redis.call('HDEL', KEYS[1], '')`;

/** ARGV: 'create' or ''. Returns 1 if the cluster exists. */
export const OPEN = script(`${ON_PRIMARY}
if ARGV[1] == 'create' and not redis.call('HGET', KEYS[1], 'changes') then redis.call('HSET', KEYS[1], 'changes', 0) end
return redis.call('HGET', KEYS[1], 'changes') and 1 or 0`);

export const NOW = script(`return redis.call('TIME')`);

/**
 * For each run of writes to one kind: a key, and in ARGV their count, their names, then the version and the value of
 * each, with '' for none. A field holds 'REVISION VALUE'.
 * Then come a channel and a message to publish on it, or '' for each. If timers are written, the last of ARGV is JSON that
 * lists changes to sorted sets, and the last keys are the hash of sizes and those sets. Otherwise it is ''.
 * Returns the revision, alone or followed by the index and the current field of each conflict.
 */
export const WRITE = script(`${ADVANCE}
${FIELDS}
local revision, refused
local at, before = 1, 0
local changes = ARGV[#ARGV] ~= '' and cjson.decode(ARGV[#ARGV])
local sizes = #KEYS - (changes and #changes or -1)
local applied = changes and {}
for k = 2, sizes - 1 do
  local count, set, size, gone, going = tonumber(ARGV[at]), {}, 0, {}, 0
  local currents = redis.call('HMGET', KEYS[k], unpack(ARGV, at + 1, at + count))
  for i = 1, count do
    local current, value = currents[i], ARGV[at + count + 2 * i]
    if applied then applied[before + i] = ARGV[at + i] end
    if (current and version(current) or '') ~= ARGV[at + count + 2 * i - 1] then
      if not refused then
        ${ON_PRIMARY}
        refused = {''}
      end
      if applied then applied[before + i] = false end
      refused[#refused + 1] = before + i - 1
      refused[#refused + 1] = readable(current)
    elseif value == '' then
      gone[going + 1], going = ARGV[at + i], going + 1
    else
      set[size + 1], set[size + 2], size = ARGV[at + i], value, size + 2
    end
  end
  if going > 0 then redis.call('HDEL', KEYS[k], unpack(gone)) end
  if size > 0 then
    revision = revision or advance('revision')
    for i = 2, size, 2 do set[i] = revision .. ' ' .. set[i] end
    redis.call('HSET', KEYS[k], unpack(set))
  end
  at, before = at + 3 * count + 1, before + count
end
for k = 1, changes and #changes or 0 do
  local change, removed, added, growth = changes[k], {}, {}, 0
  for _, index in ipairs(change.removed) do removed[#removed + 1] = applied[index + 1] or nil end
  for i = 1, #change.added, 2 do
    local member = applied[change.added[i] + 1]
    if member then added[#added + 1], added[#added + 2] = change.added[i + 1], member end
  end
  if #removed > 0 then growth = -redis.call('ZREM', KEYS[sizes + k], unpack(removed)) end
  if #added > 0 then growth = growth + redis.call('ZADD', KEYS[sizes + k], unpack(added)) end
  if change.counts ~= '' and growth ~= 0 then
    local size = (tonumber(redis.call('HGET', KEYS[sizes], change.counts) or 0) or 0) + growth
    if size > 0 then redis.call('HSET', KEYS[sizes], change.counts, size)
    else redis.call('HDEL', KEYS[sizes], change.counts) end
  end
end
if revision and ARGV[at] ~= '' then redis.pcall('PUBLISH', ARGV[at], ARGV[at + 1]) end
if not refused then return revision or '0' end
refused[1] = revision or '0'
return refused`);

/** For each record a key, and its name in ARGV. */
export const GET = script(`${ON_PRIMARY}
${FIELDS}
local found = {}
for i = 1, #ARGV do found[i] = readable(redis.call('HGET', KEYS[i + 1], ARGV[i])) end
return found`);

/** KEYS[2]: the records of a kind. ARGV: a cursor. */
export const SCAN = script(`${ON_PRIMARY}
${FIELDS}
local page = redis.call('HSCAN', KEYS[2], ARGV[1], 'COUNT', 250)
for i = 2, #page[2], 2 do page[2][i] = readable(page[2][i]) end
return page`);

// In the timers' scripts, KEYS[2] is their records.
const TIMERS = `${ON_PRIMARY}
${FIELDS}
local function fields(members)
  local found = #members > 0 and redis.call('HMGET', KEYS[2], unpack(members)) or {}
  for i = 1, #found do found[i] = readable(found[i]) end
  return found
end`;

// An ACL may lack ZCOUNT and ZRANGEBYLEX. `optional` gives nothing then, and asks first where it can, to keep the ACL's log
// clean. `leading` takes their place, more slowly: it finds how many of a sorted set's first members pass a test.
const LEADING = `local function optional(...)
  if redis.acl_check_cmd and not redis.acl_check_cmd(...) then return nil end
  local reply = redis.pcall(...)
  return not (type(reply) == 'table' and reply.err) and reply
end
local function leading(key, most, test)
  local function passes(count)
    local member = redis.call('ZRANGEBYSCORE', key, '-inf', most, 'LIMIT', count - 1, 1)[1]
    return member and test(member)
  end
  local low, high = 0, 1
  while passes(high) do low, high = high, high * 2 end
  while high - low > 1 do
    local middle = math.floor((low + high) / 2)
    if passes(middle) then low = middle else high = middle end
  end
  return low
end`;

/**
 * KEYS[3]: a sorted set with one score. ARGV: the members' prefix or '', the member to begin after or '', and the limit.
 * Lua's own order of strings follows the server's locale, so bytes are compared by hand.
 */
export const LIST_TIMERS = script(`${TIMERS}
${LEADING}
local function below(a, b)
  for i = 1, math.min(#a, #b) do
    if a:byte(i) ~= b:byte(i) then return a:byte(i) < b:byte(i) end
  end
  return #a < #b
end
local prefix = ARGV[1]
local first = ARGV[2] ~= '' and not below(ARGV[2], prefix) and ARGV[2] .. string.char(0) or prefix
local members = first ~= '' and optional('ZRANGEBYLEX', KEYS[3], '[' .. first, '+', 'LIMIT', '0', ARGV[3])
if not members then
  local skipped = leading(KEYS[3], '+inf', function(member) return below(member, first) end)
  members = redis.call('ZRANGEBYSCORE', KEYS[3], '-inf', '+inf', 'LIMIT', skipped, ARGV[3])
end
while #members > 0 and members[#members]:sub(1, #prefix) ~= prefix do members[#members] = nil end
return {members, fields(members)}`);

/**
 * The other keys are lanes. ARGV: the time, and the limit. Returns the members, their fields, the lane's index and the
 * time of each as one text, and the next time or ''. Once there are enough, a lane is asked only for earlier ones.
 */
export const DUE_TIMERS = script(`${TIMERS}
local most, limit, best, next = ARGV[1], tonumber(ARGV[2]), {}, nil
for k = 3, #KEYS do
  local found = redis.call('ZRANGEBYSCORE', KEYS[k], '-inf', most, 'WITHSCORES', 'LIMIT', 0, limit)
  if #found > 0 then
    local merged, kept, at = {}, 1, 1
    for i = 1, math.min(limit, #best + #found / 2) do
      local time = found[at] and tonumber(found[at + 1])
      if time and (not best[kept] or time < best[kept][1]) then
        merged[i], at = {time, found[at], k - 3, found[at + 1]}, at + 2
      else
        merged[i], kept = best[kept], kept + 1
      end
    end
    best = merged
    if #best == limit then most = '(' .. best[limit][4] end
  end
  local later = redis.call('ZRANGEBYSCORE', KEYS[k], '(' .. ARGV[1], '+inf', 'WITHSCORES', 'LIMIT', 0, 1)[2]
  if later and (not next or tonumber(later) < tonumber(next)) then next = later end
end
local members, slots = {}, {}
for i, entry in ipairs(best) do members[i], slots[2 * i - 1], slots[2 * i] = entry[2], entry[3], entry[4] end
return {members, fields(members), table.concat(slots, ' '), next or ''}`);

/** The other keys are lanes. ARGV: the time. */
export const COUNT_TIMERS = script(`${ON_PRIMARY}
${LEADING}
local sum = 0
for k = 3, #KEYS do
  sum = sum + (optional('ZCOUNT', KEYS[k], '-inf', ARGV[1]) or leading(KEYS[k], ARGV[1], function() return true end))
end
return sum`);

/** KEYS[3]: the sizes. */
export const TIMER_SETS = script(`${ON_PRIMARY}
return redis.call('HGETALL', KEYS[3])`);

/** ARGV: the channel, and the keys as JSON or ''. An ACL that lacks the channel costs the hint alone. */
export const ANNOUNCE = script(`${ADVANCE}
local before = redis.call('HGET', KEYS[1], 'changes') or '0'
local after = advance('changes')
local hint = '{"before":"' .. before .. '","after":"' .. after .. '","keys":' .. ARGV[2] .. '}'
redis.pcall('PUBLISH', ARGV[1], ARGV[2] == '' and '{}' or hint)
return 1`);

// In the rest, KEYS[2] maps each session to 'TTL NODE', and KEYS[3] scores it by the millisecond at which it expires.
const SESSIONS = `${ON_PRIMARY}
${MICROS}
local now = math.floor(micros / 1000)`;
const EXPIRED = `redis.call('ZRANGEBYSCORE', KEYS[3], '-inf', now)`;

/** ARGV: id, ttl, node. */
export const OPEN_SESSION = script(`${ADVANCE}
${SESSIONS}
advance('sessions')
redis.call('HSET', KEYS[2], ARGV[1], ARGV[2] .. ' ' .. ARGV[3])
return redis.call('ZADD', KEYS[3], now + 1 + ARGV[2], ARGV[1])`);

/** ARGV: id. */
export const RENEW_SESSION = script(`${SESSIONS}
local session = redis.call('HGET', KEYS[2], ARGV[1])
local ttl = session and tonumber(string.match(session, '^([%d.]+) ') or '')
if not ttl or not redis.call('ZSCORE', KEYS[3], ARGV[1]) then return 0 end
redis.call('ZADD', KEYS[3], now + 1 + ttl, ARGV[1])
return 1`);

/** ARGV: id, and 'expired' to spare a session that is not. Returns 1 if it is gone. */
export const END_SESSION = script(`${ADVANCE}
${SESSIONS}
local expiry = redis.call('ZSCORE', KEYS[3], ARGV[1])
if ARGV[2] == 'expired' and expiry and tonumber(expiry) > now then return 0 end
if redis.call('ZREM', KEYS[3], ARGV[1]) + redis.call('HDEL', KEYS[2], ARGV[1]) > 0 then advance('sessions') end
return 1`);

/** A session with no expiry cannot be renewed, so it counts as expired. */
export const LIST_SESSIONS = script(`${SESSIONS}
local sessions, live = redis.call('HGETALL', KEYS[2]), redis.call('ZRANGEBYSCORE', KEYS[3], now + 1, '+inf')
return {sessions, live}`);

export const POLL = script(`${SESSIONS}
return {redis.call('HGET', KEYS[1], 'changes') or '0', redis.call('HGET', KEYS[1], 'sessions') or '0', ${EXPIRED}}`);
