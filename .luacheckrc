std = "lua51"
max_line_length = 120

local redis_globals = { "redis", "KEYS", "ARGV", "cjson", "cmsgpack", "bit", "struct" }
files["lua"] = { read_globals = redis_globals }
-- These are put in front of the scripts that use them.
files["lua/lib"] = { ignore = { "211" } }
files["lua/room"] = { globals = { "room" }, read_globals = { "now_ms", "key", "slots", "stays" } }
files["lua/room/s*.lua"] = { ignore = { "241" } }
files["bench/servers/redis-*.lua"] = { read_globals = redis_globals }
files["bench/servers/nginx-*.lua"] = { std = "ngx_lua" }
files["bench/load/wrk.lua"] = {
  read_globals = { "wrk" },
  globals = { "setup", "init", "request", "response", "done", "right", "wrong", "example" },
}
