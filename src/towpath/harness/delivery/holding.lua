-- The part of journal.lua that holds the runs of paused agents and sources. pauses.lua says what is paused.
--
--   held:SCOPE         the queues of a pause, each as "AGENT SOURCE": the runs of one need the same room
--   held:SCOPE QUEUE   sorted set of its runs, by time of admission
--   resuming           the scopes that are no longer paused, and still hold runs
--   backlog:SCOPE      the open runs that were admitted during its pause

local PAUSES, RESUMING = P .. 'pauses', P .. 'resuming'
local RENEW_MS, LOOK_AGAIN_MS = 7 * 86400000, 600000

-- Gives a scope and its pause. One that `queues` also waits behind what a past pause still holds.
local function pause_on(scopes, queues)
  if scopes == '' or call('EXISTS', PAUSES, RESUMING) == 0 then return nil end
  local resuming
  for scope in string.gmatch(scopes, '%S+') do
    local pause = call('HGET', PAUSES, scope)
    if pause then return scope, pause end
    if queues and not resuming and call('SISMEMBER', RESUMING, scope) == 1 then resuming = scope end
  end
  return resuming
end

local function runs_of(scope, queue)
  return P .. 'held:' .. scope .. ' ' .. queue
end

-- The pause may have ended since the worker saw it. The run then joins those that are being let go.
local function hold(at)
  local scopes, admitted_at, agent, source = unpack(ARGV, at, at + 3)
  local scope, pause = pause_on(scopes, true)
  scope = scope or string.match(scopes, '%S+')
  local queue = agent .. ' ' .. source
  call('SADD', P .. 'held:' .. scope, queue)
  call('ZADD', runs_of(scope, queue), admitted_at, run)
  call('HSET', key, 'held', scope, 'queue', queue, 'source', source)
  if not pause then call('SADD', RESUMING, scope) end
end

local function dequeue(scope, queue, id)
  call('ZREM', runs_of(scope, queue), id)
  if call('EXISTS', runs_of(scope, queue)) == 0 then call('SREM', P .. 'held:' .. scope, queue) end
end

local function unhold(scope)
  dequeue(scope, call('HGET', key, 'queue'), run)
  call('HDEL', key, 'held')
end

local function holds_below(id)
  for _, child in ipairs(call('SMEMBERS', P .. 'children:' .. id)) do
    local waits = call('HGET', P .. 'run:' .. child, 'waits')
    if waits == 'pause' or (waits == 'children' and holds_below(child)) then return true end
  end
  return false
end

-- Each look at its children takes a moment of a parent's time, which would add up over a long pause.
local function sleeps_on(id, now)
  local state = call('HMGET', P .. 'run:' .. id, 'waits', 'cancel', 'wake_at')
  if state[1] ~= 'children' or state[2] or now >= tonumber(state[3] or 0) + RENEW_MS then return false end
  return holds_below(id)
end

local function head_of(scope, queue)
  local first = call('ZRANGE', runs_of(scope, queue), 0, 0, 'WITHSCORES')
  return first[1] and {scope = scope, queue = queue, id = first[1], at = tonumber(first[2])}
end

local function is_younger(one, other)
  return one.at > other.at or (one.at == other.at and one.id > other.id)
end

-- False where there is no room for it. A run that has ended meanwhile only leaves its queue.
local function let_go(head, now, sources, cap, quotas, found)
  local its = P .. 'run:' .. head.id
  local state = call('HMGET', its, 'held', 'envelope')
  if state[1] == head.scope then
    local agent, source = string.match(head.queue, '(%S*) (.*)')
    local model, quota_cap = unpack(quotas[agent] or {'', 0})
    if room_for(source, sources, cap, model, quota_cap) <= 0 then return false end
    call('HDEL', its, 'held', 'backlog_turn')
    call('HSET', its, 'model', model)
    activate(string.format('%.0f', now + OVERDUE_HOLD_MS), source, model, head.id)
    call('ZADD', TIMERS, string.format('%.0f', now + TIMER_HOLD_MS), head.id)
    table.insert(found, {head.id, state[2]})
  end
  dequeue(head.scope, head.queue, head.id)
  return true
end

-- Oldest first over all queues, passing over those that have no room.
-- From ARGV[at] on: how many sources there are and the cap, then an agent, its model and that quota's cap, for each.
local function release(now, limit, at, found)
  local quotas, heads, scopes = {}, {}, call('SMEMBERS', RESUMING)
  for n = at + 2, #ARGV, 3 do quotas[ARGV[n]] = {ARGV[n + 1], ARGV[n + 2]} end
  for _, scope in ipairs(scopes) do
    for _, queue in ipairs(call('SMEMBERS', P .. 'held:' .. scope)) do heads[#heads + 1] = head_of(scope, queue) end
  end
  while limit > 0 and #heads > 0 do
    table.sort(heads, is_younger)
    local head = table.remove(heads)
    if let_go(head, now, ARGV[at], ARGV[at + 1], quotas, found) then
      heads[#heads + 1], limit = head_of(head.scope, head.queue), limit - 1
    end
  end
  for _, scope in ipairs(scopes) do
    if call('EXISTS', P .. 'held:' .. scope) == 0 then call('SREM', RESUMING, scope) end
  end
end
