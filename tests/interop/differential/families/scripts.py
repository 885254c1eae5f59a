from hashlib import sha1

from differential.draw import Draw, Words
from differential.generator import Generator, request

CALLS = ["'GET'", "'INCR'", "'TYPE'", "'DEL'", "'LLEN'", "'LPOP'", "'ZCARD'", "'NOSUCH'", "'SET'", "'MULTI'"]
SHEBANGS = ["", "", "", "#!lua\n", "#!lua flags=no-writes\n", "#!lua flags=allow-oom,odd\n"]
BODIES = [
    *(f"return redis.{how}({call}, KEYS[1])" for how in ("call", "pcall") for call in CALLS),
    "return {KEYS, ARGV, tonumber(ARGV[1]), 3.9, true, false, {double = 1.5}}",
    "return redis.call('APPEND', KEYS[1], ARGV[1])",
    "redis.setresp(3) return {redis.call('ZSCORE', KEYS[1], ARGV[1]), redis.call('EXISTS', KEYS[1]) == 1}",
    "return {pcall(redis.call, 'RPUSH', KEYS[1], ARGV[1], 7, 0.25)}",
    "return cjson.encode({ARGV, tonumber(ARGV[1])})",
    "return cjson.encode(cjson.decode(ARGV[1]))",
    "return {cmsgpack.pack(ARGV, tonumber(ARGV[1])), cmsgpack.unpack(cmsgpack.pack(ARGV))}",
    "local n = (tonumber(ARGV[1]) or #ARGV) / 7 return {tostring(n), cjson.encode({n * 1e9}), bit.tohex(#KEYS, -3)}",
    "return {#_G.ARGV, string.find(KEYS[1], ARGV[1], 1, true)}",
    "return cmsgpack.unpack(string.char(207) .. string.char(255):rep(8))",
    "return redis.error_reply(ARGV[1])",
    "return redis.sha1hex(ARGV[1])",
    "return missing",
    "return (",
]
PATTERN_PARTS = ["a", "b", ".", "%a", "%d", "%S", "[a-c]", "[^1]", "[%]]", "*", "+", "-", "?", "(", ")", "()", "^", "$"]
RARE_PATTERN_PARTS = ["%1", "%b()", "%f[%w]", "%", "[", "]", "(a*)", "(.-)"]
MATCHERS = [
    "return {string.find(ARGV[1], ARGV[2])}",
    "return {string.match(ARGV[1], ARGV[2], -3)}",
    "return {string.gsub(ARGV[1], ARGV[2], '<%0%1>')}",
    "return {string.gsub(ARGV[1], ARGV[2], {a = 1, b = false}, 2)}",
    "local all = {} for first, second in ARGV[1]:gmatch(ARGV[2]) do all[#all + 1] = {first, second} end return all",
]
PACKER = "local bytes = struct.pack(ARGV[1], ARGV[2], ARGV[2]) return {bytes, struct.unpack(ARGV[1], bytes)}"
FUNCTION_HEAD = (
    "#!lua name={}\nredis.register_function{{function_name='{}', flags={{{}}}, callback=function(KEYS, ARGV)\n"
)


def script(d: Draw) -> str:
    return d.pick(*SHEBANGS) + d.pick(*BODIES)


def digest(d: Draw) -> str:
    return sha1(d.pick(*BODIES).encode()).hexdigest()


def operands(d: Draw) -> Words:
    return [1, d.key(), d.few(d.value)]


def matching(d: Draw) -> Words:
    text = "".join(d.pick(*"aab1 ()]") for _ in range(d.between(0, 8)))
    pattern = "".join(d.pick(*PATTERN_PARTS * 2, *RARE_PATTERN_PARTS) for _ in range(d.between(0, 5)))
    return [d.pick(*MATCHERS), 0, text, pattern]


def packing(d: Draw) -> Words:
    fields = "".join(d.pick("b", "B", "h", "I3", "i", "l", "d", "f", "s", "c1", "xH") for _ in range(2))
    return [PACKER, 0, d.pick("", ">", "<!4", "!") + fields, d.between(-70_000, 70_000)]


def library(d: Draw) -> str:
    head = FUNCTION_HEAD.format(d.pick("one", "two"), d.pick("f", "g"), d.pick("", "'no-writes'"))
    return f"{head}{d.pick(*BODIES)}\nend}}"


GENERATORS = [
    Generator("eval eval_ro", lambda d: [script(d), operands(d)], garble=False),
    Generator("eval", matching, garble=False),
    Generator("eval", packing, garble=False, weight=0.2),
    # Which scripts are still cached depends on the server, so these come after a load or a flush.
    Generator(
        "script|load",
        lambda d: [d.pick(*BODIES)],
        garble=False,
        weight=0.5,
        surround=lambda load: [load, request("SCRIPT", "EXISTS", sha1(load.words[2]).hexdigest().upper())],
    ),
    Generator(
        "evalsha evalsha_ro",
        lambda d: [digest(d), operands(d)],
        garble=False,
        surround=lambda call: [
            *(
                request("SCRIPT", "LOAD", body)
                for body in BODIES
                if sha1(body.encode()).hexdigest().encode() in call.words
            ),
            call,
        ],
    ),
    Generator(
        "script|exists", lambda d: [digest(d)], weight=0.05, surround=lambda ask: [request("SCRIPT", "FLUSH"), ask]
    ),
    Generator("script|flush function|flush", lambda d: d.maybe(d.pick("SYNC", "ASYNC")), weight=0.05),
    Generator("script|kill function|kill function|stats", lambda d: [], weight=0.05),
    Generator("function|load", lambda d: [d.maybe("REPLACE", chance=0.8), library(d)], garble=False),
    Generator("function|delete", lambda d: [d.pick("one", "two")], weight=0.1),
    Generator(
        "function|list", lambda d: ["LIBRARYNAME", d.pick("one", "T*"), d.maybe("WITHCODE")], garble=False, weight=0.1
    ),
    Generator("fcall fcall_ro", lambda d: [d.pick("f", "G"), operands(d)]),
]
