"""The tools with which people watch and supervise Redis, and Prometheus's own."""

import json
import subprocess
import urllib.error
import urllib.request
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

import pytest

from conftest import Start
from routed import Router, cluster, redis_cli
from servers import HOST, Server, peer_program, reserve_ports, wait_until
from wire import encode


@pytest.fixture
def port() -> Iterator[int]:
    """The first of two spare ports."""
    with ExitStack() as stack:
        yield reserve_ports(stack, 2)


@contextmanager
def running(*command) -> Iterator[subprocess.Popen]:
    with subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.kill()


def fetch(port: int, path: str) -> tuple[int, str]:
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        with opener.open(f"http://{HOST}:{port}{path}", timeout=10) as response:
            return response.status, response.read().decode()
    except urllib.error.HTTPError as error:
        return error.code, error.read().decode()
    except OSError as error:
        return 0, str(error)


def scrape(port: int) -> dict[str, float]:
    lines = [line.rsplit(" ", 1) for line in fetch(port, "/metrics")[1].splitlines() if not line.startswith("#")]
    return {name: float(value) for name, value in lines}


def test_promtool_accepts_the_metrics_of_node_and_router(start: Start, port):
    node = start("slotwise", "--cluster-enabled", "yes", "--metrics-port", port)
    with Router([node], "--metrics-port", str(port + 1)) as router, router.connect() as client:
        assert fetch(port + 1, "/readyz") == (503, "no seed has given a slot map yet\n")
        redis_cli("-p", node.port, "CLUSTER", "ADDSLOTSRANGE", 0, 16383)
        wait_until("both are ready", lambda: fetch(port, "/readyz")[0] == fetch(port + 1, "/readyz")[0] == 200)
        client.ok("SET", "a", "b")
        client.call("EVAL", r"return redis.error_reply('A\"\\{ b')", 0)
        wait_until("the node shows the key", lambda: 'slotwise_keys{db="0"}' in scrape(port))
        for each in (port, port + 1):
            text = fetch(each, "/metrics")[1]
            subprocess.run(["promtool", "check", "metrics"], input=text, text=True, check=True)
        figures = scrape(port) | scrape(port + 1)
    assert figures['slotwise_keys{db="0"}'] == figures['slotwise_command_duration_seconds_count{cmd="set"}'] == 1
    assert figures["slotwise_cluster_slots_ok"] == figures["slotwise_router_slots_served"] == 16384
    assert figures["slotwise_router_requests_total"] == figures["slotwise_router_request_duration_seconds_count"] == 3
    assert figures['slotwise_router_errors_total{code="other"}'] == 1


def test_the_endpoints_answer_while_the_engine_is_stalled(start: Start, port):
    node = start("slotwise", "--metrics-port", port, "--enable-debug-command", "local", "--log-format", "json")
    wait_until("it is ready", lambda: scrape(port).get("slotwise_is_primary") == 1)
    with node.connect() as client:
        client.send(("DEBUG", "SLEEP", 60))
        wait_until("it is not ready", lambda: fetch(port, "/readyz")[0] == 503)
        assert fetch(port, "/livez") == (200, "ok\n")
        figures = scrape(port)
    assert figures["slotwise_engine_silence_seconds"] >= 5
    assert (figures["slotwise_ready"], figures["slotwise_is_primary"]) == (0, 1)
    assert "Ready to accept" in [json.loads(line) for line in node.output().splitlines()][-1]["message"]


@pytest.fixture(scope="module", params=["node", "router"])
def endpoint(request) -> Iterator[Server]:
    lfu = ("--maxmemory-policy", "allkeys-lfu", "--lfu-log-factor", "0")
    with ExitStack() as stack:
        is_routed = request.param == "router"
        server = Router(stack.enter_context(cluster("slotwise", *lfu))) if is_routed else Server("slotwise", *lfu)
        stack.enter_context(server)
        requests = [("SET", f"key:{n}", n) for n in range(1000)] + [("RPUSH", "long", *range(5000))]
        requests += [("GET", "key:7")] * 200
        command = [peer_program("redis-cli"), "-p", str(server.port), "--pipe"]
        piped = subprocess.run(command, input=b"".join(map(encode, requests)), capture_output=True, timeout=60)
        assert b"errors: 0, replies: 1201" in piped.stdout
        yield server


def test_redis_cli_finds_big_and_hot_keys(endpoint: Server):
    assert 'found "long" has 5000 items' in redis_cli("-p", endpoint.port, "--bigkeys")
    assert 'list found "long" has' in " ".join(redis_cli("-p", endpoint.port, "--memkeys").split())
    summary = redis_cli("-p", endpoint.port, "--hotkeys").splitlines()
    assert next(line for line in summary if line.startswith("hot key found")).endswith('"key:7"')


def test_redis_cli_shows_live_figures(endpoint: Server):
    with running("stdbuf", "-oL", peer_program("redis-cli"), "-p", endpoint.port, "--stat", "-i", 0.1) as process:
        keys, memory, clients, blocked, requests, *_ = [process.stdout.readline() for _ in range(3)][2].split()
    assert (keys, blocked) == ("1001", "0")
    assert memory.endswith(("K", "M"))
    assert int(clients) >= 1
    assert int(requests) > 1200


def test_redis_exporter_reads_everything(endpoint: Server, port):
    options = (f"-redis.addr=redis://{HOST}:{endpoint.port}", f"-web.listen-address={HOST}:{port}")
    with running("prometheus-redis-exporter", *options, "-check-single-keys=long", "-export-client-list"):
        wait_until("the exporter answers", lambda: fetch(port, "/metrics")[0] == 200)
        figures = scrape(port)
    assert (figures["redis_up"], figures['redis_exporter_last_scrape_error{err=""}']) == (1, 0)
    assert figures['redis_db_keys{db="db0"}'] == 1001
    assert figures['redis_key_size{db="db0",key="long"}'] == 5000
    assert figures['redis_commands_total{cmd="set"}'] == 1000
    for name in ["memory_used_bytes", "connected_clients", "keyspace_hits_total", "cpu_user_seconds_total"]:
        assert figures[f"redis_{name}"] > 0, name
    assert "redis_slowlog_length" in figures


def test_a_real_sentinel_fails_standalone_nodes_over(start: Start, tmp_path, port):
    files = [tmp_path / name for name in ("first.conf", "second.conf", "sentinel.conf")]
    for file in files:
        file.touch()
    first = start("slotwise", files[0])
    second = start("slotwise", files[1], "--replicaof", HOST, first.port)
    redis_cli("-p", first.port, "SET", "a", "b")
    wait_until("it has the key", lambda: redis_cli("-p", second.port, "GET", "a") == "b\n")
    files[2].write_text(
        f"bind {HOST}\nport {port}\nsentinel monitor it {HOST} {first.port} 1\n"
        "sentinel down-after-milliseconds it 1000\nsentinel failover-timeout it 5000\n"
    )

    def ask(at: int, *words) -> str:
        """Empty while the sentinel starts, and when it kills the clients of a node that it reconfigures."""
        with suppress(subprocess.CalledProcessError):
            return redis_cli("-p", at, *words)
        return ""

    with running(peer_program("redis-sentinel"), files[2]):
        wait_until("it knows the replica", lambda: "master-link-status\nok" in ask(port, "SENTINEL", "REPLICAS", "it"))
        first.kill()
        wait_until("it fails over", lambda: str(second.port) in ask(port, "SENTINEL", "GET-MASTER-ADDR-BY-NAME", "it"))
        # A sentinel may take over a second to dial the new primary, and would then fail back to the old one.
        assert ask(port, "SENTINEL", "SET", "it", "down-after-milliseconds", 600_000) == "OK\n"
        assert redis_cli("-p", second.port, "APPEND", "a", "c") == "2\n"
        first.start()
        wait_until("the old primary follows", lambda: ask(first.port, "GET", "a") == "bc\n", 60)
    wait_until("its config file is rewritten", lambda: f"{HOST} {second.port}" in files[0].read_text())
