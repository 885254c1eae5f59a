"""What a node says of itself, through Redis's commands."""

import re

from conftest import Start
from servers import Server, wait_until
from wire import Reply


def plain(reply: Reply):
    return [plain(item) for item in reply.items] if reply.kind == "*" else reply.text.decode()


def pairs(items):
    return dict(zip(items[::2], items[1::2], strict=True))


def test_every_call_and_error_is_counted(slotwise: Server):
    requests = [("SET", "a", "b"), ("GET", "a"), ("LPUSH", "a", 1), ("GET",), ("LLEN", "b")] * 3000
    with slotwise.connect() as client:
        client.send(*requests)
        for _ in requests:
            client.read()
        info = client.fields("INFO", "everything")
        assert re.fullmatch(r"calls=3000,usec=[1-9].*,rejected_calls=3000,failed_calls=0.*", info["cmdstat_get"])
        assert re.fullmatch(r"calls=3000,.*,rejected_calls=0,failed_calls=3000.*", info["cmdstat_lpush"])
        assert (info["errorstat_ERR"], info["errorstat_WRONGTYPE"]) == ("count=3000", "count=3000")
        assert plain(client.call("LATENCY", "HISTOGRAM", "set"))[1][:2] == ["calls", "3000"]
        client.ok("CONFIG", "RESETSTAT")
        assert "cmdstat_get" not in client.fields("INFO", "commandstats")


def test_a_slow_call_is_logged_among_many_that_go_untimed(slotwise: Server):
    with slotwise.connect() as client:
        client.call("SETRANGE", "large", 50_000_000, "x")
        client.ok("CONFIG", "SET", "slowlog-log-slower-than", 1000, "latency-monitor-threshold", 1)
        requests = [*[("GETRANGE", "small", 0, -2)] * 5000, ("GETRANGE", "large", 0, -2)]
        client.send(*requests)
        for _ in requests:
            client.read()
        assert ["GETRANGE", "large", "0", "-2"] in [entry[3] for entry in plain(client.call("SLOWLOG", "GET", -1))]
        assert "command" in [event[0] for event in plain(client.call("LATENCY", "LATEST"))]


def test_no_secret_reaches_a_monitor_the_slow_log_or_the_log(start: Start):
    node = start("slotwise", "--slowlog-log-slower-than", 0, "--loglevel", "debug")
    with node.connect() as monitor, node.connect() as client:
        monitor.ok("MONITOR")
        client.ok("ACL", "SETUSER", "ann", "on", ">s3cret", "+@all")
        client.ok("CONFIG", "SET", "timeout", 0, "PRIMARYAUTH", "s3cret", "requirepass", "s3cret")
        client.ok("AUTH", "ann", "s3cret")
        client.call("HELLO", 2, "AUTH", "ann", "s3cret")
        client.call("ECHO", 'a"\r\n')
        lines = [monitor.read().text for _ in range(3)]
        assert lines[2].endswith(rb'] "ECHO" "a\"\r\n"')
        seen = [lines, plain(client.call("SLOWLOG", "GET", -1)), client.call("ACL", "LOG"), node.output()]
    assert "s3cret" not in str(seen)
    assert str(seen).count("(redacted)") >= 10


def test_hot_keys_and_slots_stand_out(start: Start):
    node = start("slotwise", "--cluster-enabled", "yes", "--cluster-slot-stats-enabled", "yes")
    with node.connect() as client:
        client.ok("CLUSTER", "ADDSLOTSRANGE", 0, 16383)
        wait_until("it serves", lambda: client.call("SET", "hot", "x" * 1000).text == b"OK")

        def costliest_key():
            client.ok("HOTKEYS", "START", "METRICS", 2, "CPU", "NET", "COUNT", 1)
            for number in range(200):
                client.call("GET", "hot")
                client.call("GET", number)
            client.ok("HOTKEYS", "STOP")
            survey = pairs(plain(client.call("HOTKEYS", "GET"))[0])
            assert survey["by-net-bytes"] == ["hot", str(200 * (22 + 1009))]
            return survey["by-cpu-time-us"][0]

        # Any one call can outlast all the others, if the system takes the core away during it.
        assert any(costliest_key() == "hot" for _ in range(8))
        for metric in ("key-count", "memory-bytes", "network-bytes-out"):
            [[slot, figures]] = plain(client.call("CLUSTER", "SLOT-STATS", "ORDERBY", metric, "LIMIT", 1))
            assert slot == plain(client.call("CLUSTER", "KEYSLOT", "hot"))
        assert 1000 < int(pairs(figures)["memory-bytes"]) < 1200


def test_a_renamed_command_works_only_by_its_new_name_and_is_logged_by_its_own(start: Start):
    node = start("slotwise", "--rename-command", "SET", "put", "--rename-command", "config", "")
    with node.connect() as client:
        for words in (("SET", "a", 1), ("SET",), ("CONFIG", "GET", "dir"), ("CONFIG", "NONE"), ("",)):
            assert client.call(*words).text.startswith(b"ERR unknown command")
        assert b"Unknown Redis command" in client.call("EVAL", "redis.call('set', 'a', 1)", 0).text
        client.ok("PUT", "a", 1)
        client.ok("EVAL", "return redis.call('put', 'b', 2)", 0)
    node.stop()
    node.directives = []
    node.start()
    with node.connect() as client:
        assert plain(client.call("MGET", "a", "b")) == ["1", "2"]


def test_a_rewritten_config_file_brings_back_settings_and_users(start: Start, tmp_path):
    file = tmp_path / "redis.conf"
    file.write_text("# Mine\r\ntimeout 5\r\nrename-command keys ''\r\n")
    node = start("slotwise", file)
    with node.connect() as client:
        client.ok("CONFIG", "SET", "timeout", 50, "save", "7 7", "requirepass", "two words")
        client.ok("ACL", "SETUSER", "ann", "on", ">pw", "~it's*", "(+get ~b)", "+set")
        client.ok("CONFIG", "REWRITE")
        before = client.call("ACL", "LIST"), client.call("CONFIG", "GET", "*")
    node.stop()
    node.start()
    with node.connect() as client:
        client.ok("AUTH", "two words")
        assert (client.call("ACL", "LIST"), client.call("CONFIG", "GET", "*")) == before
        assert client.call("KEYS", "*").kind == "-"
    assert file.read_text().startswith("# Mine\n")


def test_a_blocked_command_is_counted_once_when_it_ends(slotwise: Server):
    with slotwise.connect() as waiter, slotwise.connect() as client:
        waiter.send(("BLPOP", "a", 0), ("BLPOP", "a", 0.01))
        wait_until("it waits", lambda: client.fields("INFO")["blocked_clients"] == "1")
        assert "cmdstat_blpop" not in client.fields("INFO", "commandstats")
        client.call("LPUSH", "a", 1)
        assert [waiter.read().kind for _ in range(2)] == ["*", "*nil"]
        assert client.fields("INFO", "commandstats")["cmdstat_blpop"].startswith("calls=2,")
        client.send(("CLIENT", "REPLY", "SKIP"), ("CLIENT", "REPLY", "ON"), ("PING",))
        assert client.read().text == b"OK"
