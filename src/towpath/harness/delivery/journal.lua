-- The journal. A run is a register: a version and the envelope recorded at it. A step that read version v may write
-- v + 1, and the first such write wins. Every operation can be repeated, since a reply may be lost.
--
--   epoch               format version and key fingerprint; without it nothing here can be trusted
--   run:ID              version, envelope, owner, waits, conversation, source, model, cancel, nudged, parent, children;
--                       held, queue, backlog, backlog_turn, wake_at (see holding.lua); ending; then done
--   id:DIGEST           content hash and run id of the request that took an id
--   effects:FIRST_RUN   per write: "i" and a nonce ("j" for a repeat), or "r" and its result; "lost" after a rebuild;
--                       per review or child: "r" and the decision or report
--   children:ID         the children that it waits for; the last to leave wakes it
--   lease:WORKER        exists while the worker lives
--   turns:CONVERSATION  run ids in order; the first is the one that runs
--   memory:CONVERSATION its latest turns
--   carried:CONVERSATION its summary and notes
--   active, timers, cancels   sorted sets of run ids
--   active:source:NAME, active:model:NAME     the active runs of one source, and those that draw on one model's quota
--   waiting:SOURCE      its open runs that may wait for long: batch runs, and turns that were queued

local KEEP_S, LEASE_MS, PULSE_MS = 30 * 86400, 6000, 2500
local TIMER_HOLD_MS, OVERDUE_HOLD_MS = 10000, 600000
local ENDED_VERSION, CANCELS_AT_ONCE = 1000000000, 10000

-- Waits that something outside ends. Such a run gives up its place among the active ones.
local FOR_EVENT = {review = true, batch = true, children = true}

local call = redis.call
local me, run = ARGV[2], ARGV[3]
local key = P .. 'run:' .. run
local ACTIVE, TIMERS, CANCELS = P .. 'active', P .. 'timers', P .. 'cancels'

-- After a spell in which no worker could renew its lease, a missing lease proves nothing yet.
local function held_by_another(owner)
  if not owner or owner == me then return false end
  return call('EXISTS', P .. 'lease:' .. owner, P .. 'grace') > 0 or call('EXISTS', P .. 'pulse') == 0
end

local function write(version, envelope, waits)
  call('HSET', key, 'version', version, 'envelope', envelope, 'waits', waits, 'owner', '')
  call('EXPIRE', key, KEEP_S)
end

local function owner_of(field)
  return field ~= '' and field
end

local function join(set, id)
  call('SADD', P .. set, id or run)
  call('EXPIRE', P .. set, KEEP_S)
end

local function activate(overdue_at, source, model, id)
  call('ZADD', ACTIVE, overdue_at, id or run)
  if source then join('active:source:' .. source, id) end
  if model and model ~= '' then join('active:model:' .. model, id) end
end

local function deactivate(source, model)
  call('ZREM', ACTIVE, run)
  if source then call('SREM', P .. 'active:source:' .. source, run) end
  if model and model ~= '' then call('SREM', P .. 'active:model:' .. model, run) end
end

-- A source has its equal share of a cap even when others have filled that.
local function room_for(source, sources, cap, model, quota_cap)
  local own = call('SCARD', P .. 'active:source:' .. source)
  local function under(limit, taken) return math.max(limit - taken, math.ceil(limit / sources) - own) end
  local room = under(tonumber(cap), call('ZCARD', ACTIVE))
  if model == '' then return room end
  return math.min(room, under(tonumber(quota_cap), call('SCARD', P .. 'active:model:' .. model)))
end

-- Reads an allowance, from ARGV[at] on.
local function room_to_run(at)
  return room_for(unpack(ARGV, at, at + 4))
end

local function room_to_wait(at)
  return tonumber(ARGV[at + 5]) - call('SCARD', P .. 'waiting:' .. ARGV[at])
end

local function nudge(id)
  local its = P .. 'run:' .. id
  local state = call('HMGET', its, 'waits', 'owner') -- an open run has an owner, if only an empty one
  if FOR_EVENT[state[1]] then call('ZADD', TIMERS, 0, id) elseif state[2] then call('HSET', its, 'nudged', 1) end
end

local function adopt(parent)
  call('HSET', key, 'parent', parent)
  call('HSET', P .. 'run:' .. parent, 'children', 1)
  join('children:' .. parent)
end

-- Says whether that woke the parent.
local function leave(parent)
  if not parent or call('SREM', P .. 'children:' .. parent, run) == 0 then return false end
  if call('EXISTS', P .. 'children:' .. parent) == 1 then return false end
  nudge(parent)
  return true
end

local function cancel(id)
  local its = P .. 'run:' .. id
  local state = call('HMGET', its, 'done', 'ending', 'waits', 'children', 'parent', 'version')
  if state[1] or state[2] then return 'done' end
  if call('EXISTS', its) == 0 then return 'unknown' end
  call('HSET', its, 'cancel', 1)
  call('ZADD', CANCELS, 0, id)
  -- A child's first record may never have been sent, and its parent will not try again now.
  if (state[3] and state[3] ~= '') or (state[5] and state[6] == '0') then call('ZADD', TIMERS, 0, id) end
  for _, child in ipairs(state[4] and call('SMEMBERS', P .. 'children:' .. id) or {}) do cancel(child) end
  return 'go'
end

-- include holding.lua

local op = ARGV[1]
if call('EXISTS', P .. 'epoch') == 0 and op ~= 'restore' then
  return redis.error_reply('ERR its journal is gone; restore a backup, or run `towpath rebuild`')
end

if op == 'begin' then
  local state = call('HMGET', key, 'done', 'version', 'owner', 'cancel')
  if state[1] then return {'done'} end
  if tonumber(state[2] or 0) > tonumber(ARGV[4]) then return {'stored', call('HGET', key, 'envelope')} end
  if held_by_another(owner_of(state[3])) then return {'busy'} end
  call('HSET', key, 'owner', me)
  if not state[2] then call('EXPIRE', key, KEEP_S) end
  if state[4] then return {'cancelled'} end
  local _, pause = pause_on(ARGV[5], false)
  return pause and {'paused', pause} or {'go'}

elseif op == 'record' then
  local version, envelope, waits, wake_at, overdue_at = ARGV[4], ARGV[5], ARGV[6], ARGV[7], ARGV[8]
  local effects, holding = ARGV[9], 10 -- given only where a run parks or wakes
  local state = call('HMGET', key, 'done', 'version', 'waits', 'cancel', 'nudged', 'source', 'model', 'held',
    'conversation', 'backlog', 'backlog_turn')
  if state[1] then return {'done'} end
  if tonumber(state[2] or 0) >= tonumber(version) then return {'stored', call('HGET', key, 'envelope')} end
  if waits == '' and ARGV[holding] and not state[4] then
    local scope, pause = pause_on(ARGV[holding], state[3] == 'turn')
    if scope or state[8] or state[11] then return {'paused', pause or ''} end
  end
  write(version, envelope, waits)
  if state[8] then unhold(state[8]) end
  if waits ~= '' then
    local is_due = state[4] or (state[5] and waits ~= 'pause')
    if waits == 'turn' and state[9] then is_due = is_due or call('LINDEX', P .. 'turns:' .. state[9], 0) == run end
    call('ZADD', TIMERS, is_due and 0 or wake_at, run)
    call('HDEL', key, 'nudged')
    if FOR_EVENT[waits] or waits == 'pause' then deactivate(state[6], state[7]) end
    if waits == 'pause' then hold(holding) elseif waits == 'children' then call('HSET', key, 'wake_at', wake_at) end
    -- What it needs must last as long as it waits.
    call('EXPIRE', P .. 'effects:' .. effects, KEEP_S)
    if state[10] then call('EXPIRE', P .. state[10], KEEP_S) end
    for _, kind in ipairs(state[9] and {'turns:', 'memory:', 'carried:'} or {}) do
      call('EXPIRE', P .. kind .. state[9], KEEP_S)
    end
  elseif state[3] ~= '' then
    activate(overdue_at, state[6], state[7])
  end
  return {'go'}

elseif op == 'admit' then
  local mode, id, hash, envelope, conversation = ARGV[4], P .. 'id:' .. ARGV[5], ARGV[6], ARGV[7], ARGV[8]
  local window_ms, max_turns, overdue_at, wake_at, is_batch = ARGV[9], tonumber(ARGV[10]), ARGV[11], ARGV[12], ARGV[13] == '1'
  local allowance, is_held, max_held, holding = 14, ARGV[20] == '1', tonumber(ARGV[21]), 22
  local source, model = ARGV[allowance], ARGV[allowance + 3]
  local state = call('HMGET', key, 'done', 'envelope', 'conversation')
  if state[1] then return {'done'} end
  if state[2] then return {'stored', state[2]} end
  local claim = call('GET', id)
  if claim then
    local first_hash, first_run = string.match(claim, '(%S*) (%S+)')
    if first_hash ~= hash then return {'conflict', first_run} end
    if first_run ~= run and mode ~= 'redrive' then return {'repeat', first_run} end
  end
  local turns = P .. 'turns:' .. conversation
  local ahead = conversation ~= '' and call('LLEN', turns) or 0
  if ahead >= max_turns then return {'crowded'} end
  local will_wait = ahead > 0 or is_batch
  local paused, pause = pause_on(ARGV[holding], true)
  if paused then -- it takes no room from the runs that go on
    if call('SCARD', P .. 'backlog:' .. paused) >= max_held then return {'busy'} end
    if conversation == '' and not is_held then return {'paused', pause or ''} end
  elseif not is_held then
    if ahead == 0 and room_to_run(allowance) <= 0 then return {'full'} end
    if will_wait and room_to_wait(allowance) <= 0 then return {'full'} end
  end
  if mode ~= 'rejected' then call('SET', id, hash .. ' ' .. run, 'PX', window_ms) end
  write(0, envelope, conversation ~= '' and 'turn' or is_held and 'pause' or '')
  call('HSET', key, 'source', source, 'model', model)
  if paused then
    join('backlog:' .. paused)
    call('HSET', key, 'backlog', 'backlog:' .. paused)
    if conversation ~= '' then call('HSET', key, 'backlog_turn', 1) end -- it is held when its turn comes
  elseif not is_held then
    if ahead == 0 then activate(overdue_at, source, model) end
    if will_wait then join('waiting:' .. source) end
  end
  if is_held then
    hold(holding)
    call('ZADD', TIMERS, wake_at, run)
  end
  if conversation == '' then return {'go'} end
  if not state[3] then -- a rebuild may have queued it already
    call('HSET', key, 'conversation', conversation)
    call('RPUSH', turns, run)
    call('EXPIRE', turns, KEEP_S)
  end
  call('ZADD', TIMERS, call('LINDEX', turns, 0) == run and 0 or wake_at, run)
  return {'go'}

elseif op == 'end' then
  local version, envelope, ending, is_cancellation = ARGV[4], ARGV[5], ARGV[6], ARGV[7] == '1'
  local state = call('HMGET', key, 'done', 'version', 'owner', 'cancel', 'ending')
  if state[1] then return {'done'} end
  if state[5] then
    if held_by_another(owner_of(state[3])) then return {'busy'} end
    call('HSET', key, 'owner', me)
    return {'unfinished', state[5]}
  end
  -- An ending reached from an old envelope would hide what the run has done since.
  if tonumber(state[2] or 0) > tonumber(version) then return {'stored', call('HGET', key, 'envelope')} end
  if state[4] and not is_cancellation then return {'cancelled'} end
  call('HSET', key, 'version', ENDED_VERSION, 'envelope', envelope, 'ending', ending, 'owner', me, 'waits', '')
  if not state[2] then call('EXPIRE', key, KEEP_S) end
  if ARGV[8] then -- a sound reply, which ends its agent's run of failures (pauses.lua)
    local senders = P .. 'senders:' .. ARGV[8]
    call('DEL', P .. 'failing:' .. ARGV[8])
    if call('ZADD', senders, ARGV[10], ARGV[9]) == 1 then
      call('ZREMRANGEBYRANK', senders, 0, -3)
      call('EXPIRE', senders, KEEP_S)
    end
  end
  return {'go'}

elseif op == 'finish' then
  local result_at, keep_ms, spent_effects, turn, remembered = ARGV[4], ARGV[5], ARGV[6], ARGV[7], tonumber(ARGV[8])
  local state = call('HMGET', key, 'done', 'conversation', 'cancel', 'source', 'model', 'children', 'parent', 'backlog')
  if state[1] then return {'done'} end
  if state[6] then
    for _, child in ipairs(call('SMEMBERS', P .. 'children:' .. run)) do cancel(child) end
    call('DEL', P .. 'children:' .. run)
  end
  call('DEL', key, P .. 'effects:' .. spent_effects)
  call('HSET', key, 'done', result_at)
  call('PEXPIRE', key, keep_ms)
  deactivate(state[4], state[5])
  if state[4] then call('SREM', P .. 'waiting:' .. state[4], run) end
  call('ZREM', TIMERS, run)
  if state[3] then call('ZREM', CANCELS, run) end
  if state[8] then call('SREM', P .. state[8], run) end
  if leave(state[7]) then return {'go'} end -- it ended without a report
  local none_follows = {call('EXISTS', RESUMING) == 1 and 'go' or 'done'} -- a held run can have its place
  if not state[2] then return none_follows end
  local turns, memory = P .. 'turns:' .. state[2], P .. 'memory:' .. state[2]
  local was_first = call('LINDEX', turns, 0) == run
  call('LREM', turns, 1, run)
  if not was_first then return none_follows end
  if turn ~= '' then
    local carried, summarised = P .. 'carried:' .. state[2], ARGV[10]
    if ARGV[9] ~= '' then call('SET', carried, ARGV[9]) end
    call('EXPIRE', carried, KEEP_S)
    call('LTRIM', memory, summarised, -1)
    call('RPUSH', memory, turn)
    call('LTRIM', memory, -remembered, -1)
    call('EXPIRE', memory, KEEP_S)
  end
  local following = call('LINDEX', turns, 0)
  if not following then return none_follows end
  call('ZADD', TIMERS, 0, following)
  call('EXPIRE', turns, KEEP_S)
  return {'go'}

elseif op == 'intend' then
  local effects, name, nonce, version = P .. 'effects:' .. ARGV[4], ARGV[5], ARGV[6], tonumber(ARGV[7])
  local state = call('HMGET', key, 'owner', 'version', 'cancel')
  local may_start, repeatable = ARGV[8] == '1' and not state[3], ARGV[9] == '1'
  if state[1] ~= me or tonumber(state[2] or 0) > version then return {'fenced'} end
  local found = call('HGET', effects, name)
  if found and string.sub(found, 1, 1) == 'r' then return {'stored', string.sub(found, 2)} end
  if not found or string.sub(found, 2) ~= nonce then
    local tried = found ~= 'cleared' and (found or call('HGET', effects, 'lost'))
    if tried and not (repeatable and may_start) then return {'unknown'} end
    if not may_start then return {'cancelled'} end
    found = (tried and 'j' or 'i') .. nonce
  end
  call('HSET', effects, name, found)
  call('EXPIRE', effects, KEEP_S)
  call('SET', P .. 'lease:' .. me, 1, 'PX', LEASE_MS)
  return {string.sub(found, 1, 1) == 'i' and 'go' or 'unfinished'}

elseif op == 'settle' then -- a result, from the worker that acted or from a person; or 'cleared', to run it again
  local effects, name, outcome = P .. 'effects:' .. ARGV[4], ARGV[5], ARGV[6]
  local found = call('HGET', effects, name)
  if found and string.sub(found, 1, 1) == 'r' then return {'stored', string.sub(found, 2)} end
  if outcome == 'cleared' and call('HGET', key, 'waits') ~= 'review' then return {'busy'} end
  call('HSET', effects, name, outcome)
  call('EXPIRE', effects, KEEP_S)
  if call('HGET', key, 'owner') ~= me then nudge(run) end
  return {'go'}

elseif op == 'wake' then
  nudge(run)
  return {'go'}

elseif op == 'due' then
  local now, limit = tonumber(ARGV[4]), ARGV[5]
  local found = {}
  for _, set in ipairs({TIMERS, ACTIVE}) do
    local hold_ms = set == TIMERS and TIMER_HOLD_MS or OVERDUE_HOLD_MS
    for _, id in ipairs(call('ZRANGEBYSCORE', set, '-inf', ARGV[4], 'LIMIT', 0, limit)) do
      local envelope = call('HGET', P .. 'run:' .. id, 'envelope')
      if envelope and sleeps_on(id, now) then
        call('ZADD', set, string.format('%.0f', now + LOOK_AGAIN_MS), id)
      elseif envelope then
        call('ZADD', set, string.format('%.0f', now + hold_ms), id)
        table.insert(found, {id, envelope})
      else
        call('ZREM', set, id)
      end
    end
  end
  if call('EXISTS', RESUMING) == 1 then release(now, tonumber(limit), 6, found) end
  return found

elseif op == 'woken' then
  local waits = call('HGET', key, 'waits')
  if not waits or waits == '' then call('ZREM', TIMERS, run) end
  return {'done'}

elseif op == 'room' then
  return math.min(room_to_run(4), room_to_wait(4))

elseif op == 'renew' then
  if call('EXISTS', P .. 'pulse') == 0 then call('SET', P .. 'grace', 1, 'PX', LEASE_MS) end
  call('SET', P .. 'pulse', 1, 'PX', PULSE_MS)
  call('SET', P .. 'lease:' .. me, 1, 'PX', LEASE_MS)
  return call('ZRANGE', CANCELS, 0, CANCELS_AT_ONCE - 1)

elseif op == 'cancel' then
  return {cancel(run)}

elseif op == 'spawn' then -- whatever the caps: a child that waited for room could keep its parent from making any
  local parent, envelope, overdue_at = ARGV[4], ARGV[5], ARGV[6]
  local state = call('HMGET', key, 'done', 'version')
  if state[1] then return {'done'} end
  local above = call('HMGET', P .. 'run:' .. parent, 'done', 'ending', 'cancel', 'source', 'model')
  if above[1] or above[2] or above[3] then return {'cancelled'} end
  local is_known = call('EXISTS', key) == 1
  adopt(parent)
  if state[2] == '0' then return {'go', call('HGET', key, 'envelope')} end
  if is_known then return {'stored'} end
  write(0, envelope, '')
  if above[4] then call('HSET', key, 'source', above[4], 'model', above[5] or '') end
  activate(overdue_at, above[4], above[5])
  return {'go'}

elseif op == 'report' then
  local parent, effects, name, report = ARGV[4], P .. 'effects:' .. ARGV[5], ARGV[6], ARGV[7]
  if call('HEXISTS', P .. 'run:' .. parent, 'done') == 0 or call('EXISTS', effects) == 1 then -- else none will read it
    call('HSETNX', effects, name, 'r' .. report)
    call('EXPIRE', effects, KEEP_S)
  end
  return {leave(call('HGET', key, 'parent')) and 'go' or 'done'}

elseif op == 'restore' then -- one run, as the compacted topics remember it; a parent before its children
  local id, hash, keep_ms, ended, conversation = P .. 'id:' .. ARGV[4], ARGV[5], ARGV[6], ARGV[7] == '1', ARGV[8]
  local version, envelope, waits, wake_at = ARGV[9], ARGV[10], ARGV[11], ARGV[12]
  if ARGV[13] ~= '' then -- it may go on, or be redriven, and what its tools did is forgotten
    call('HSET', P .. 'effects:' .. ARGV[13], 'lost', 1)
    call('EXPIRE', P .. 'effects:' .. ARGV[13], KEEP_S)
  end
  if hash ~= '' then call('SET', id, hash .. ' ' .. run, 'PX', keep_ms) end
  if call('EXISTS', key) == 1 then return {'done'} end
  if ended then
    call('HSET', key, 'done', '')
    call('PEXPIRE', key, keep_ms)
    return {'go'}
  end
  call('HSET', key, 'owner', '')
  call('EXPIRE', key, KEEP_S)
  if envelope ~= '' then write(version, envelope, waits) end
  if conversation ~= '' then
    call('HSET', key, 'conversation', conversation)
    if call('RPUSH', P .. 'turns:' .. conversation, run) == 1 and waits == 'turn' then wake_at = 0 end
    call('EXPIRE', P .. 'turns:' .. conversation, KEEP_S)
  end
  -- The reports that a parent had been left are gone, so it looks at once to see who is still to report.
  if envelope ~= '' then call('ZADD', TIMERS, waits == 'children' and 0 or wake_at, run) end
  if waits == 'pause' then hold(15) end
  local parent = ARGV[14]
  if parent == '' then return {'go'} end
  if call('HEXISTS', P .. 'run:' .. parent, 'owner') == 1 then adopt(parent) else cancel(run) end
  return {'go'}
end
return redis.error_reply('ERR the journal has no such operation')
