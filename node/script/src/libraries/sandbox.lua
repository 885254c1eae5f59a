-- Builds what scripts can see, from the stock and native libraries. Nothing else stays reachable.
local error_handler = ...
local error, setmetatable, type = error, setmetatable, type

local contents = {}

local function refuse_change()
  error("Attempt to modify a readonly table", 2)
end

local function refuse_missing(_, name)
  if type(name) ~= "string" and type(name) ~= "number" then
    error("Second argument to luaProtectedTableError must be a string or number", 2)
  end
  error("Script attempted to access nonexistent global variable '" .. name .. "'", 2)
end

-- A read-only table is an empty stand-in. The functions that bypass metatables are guarded in base.rs.
local function read_only(table, shown_metatable)
  local metatable = { __index = table, __newindex = refuse_change, __metatable = shown_metatable or false }
  local stand_in = setmetatable({}, metatable)
  contents[stand_in] = table
  return stand_in, metatable
end

local strictness = { __index = refuse_missing }

local function pick(from, names)
  local picked = {}
  for _, name in ipairs(names) do
    picked[name] = from[name]
  end
  return picked
end

local globals = pick(_G, {
  "_VERSION", "assert", "collectgarbage", "error", "gcinfo", "getmetatable", "ipairs", "loadstring", "next", "pairs",
  "pcall", "rawequal", "rawget", "rawset", "select", "setmetatable", "tonumber", "tostring", "type", "unpack", "xpcall",
})
for _, name in ipairs({ "bit", "cjson", "cmsgpack", "coroutine", "math", "redis", "string", "struct", "table" }) do
  globals[name] = read_only(_G[name])
end
globals.os = read_only(pick(os, { "clock" }))
globals.server = globals.redis
getmetatable("").__metatable = read_only({ __index = globals.string })

local loader = pick(redis, {
  "log", "LOG_DEBUG", "LOG_VERBOSE", "LOG_NOTICE", "LOG_WARNING", "REDIS_VERSION", "REDIS_VERSION_NUM",
})
loader.register_function = register_function
loader = read_only(setmetatable(loader, strictness))
local loading_globals = setmetatable({ redis = loader, server = loader }, strictness)

-- For scripts that could change nothing here: see bytecode.rs. They have no `_G` or `loadstring`.
local bare_globals = { KEYS = false, ARGV = false }
for name, value in pairs(globals) do
  bare_globals[name] = contents[value] or value
end
bare_globals.loadstring = nil

local environment, metatable = read_only(setmetatable(globals, strictness), (read_only(strictness)))
globals._G = environment

local function index(table, key)
  return table[key]
end

-- In the order of `Name` in stack.rs, and then the environment of scripts.
return globals, bare_globals, loading_globals, metatable, contents, index, error_handler, environment
