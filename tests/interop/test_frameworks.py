"""Job queues, caches and clients that know nothing of Slotwise. Their programs are in `frameworks/`."""

import os
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

from routed import DATABASE_1_SLOT, Router, cluster, import_slots
from servers import HOST, wait_until

PROGRAMS = Path(__file__).with_name("frameworks")
JOBS_PER_PHASE = 15
PATIENCE_SECONDS = 90
PRODUCERS = {name: [sys.executable, f"with_{name}.py"] for name in ("celery", "rq", "bullmq", "django")}
PRODUCERS["sidekiq"] = ["ruby", "with_sidekiq.rb"]
WORKERS = {name: PRODUCERS[name] for name in ("celery", "rq", "bullmq")}
WORKERS["sidekiq"] = ["sidekiq", "--require", "./with_sidekiq.rb", "--concurrency", "2"]
CLIENTS = {
    "node-redis": ["node", "client.js"],
    "php-redis": ["php", "client.php"],
    "glide": [sys.executable, "client.py"],
}


def holder_of_database(nodes):
    def holds(node):
        with node.connect() as connection:
            return connection.call("SELECT", 1).kind == "+" and connection.call("DBSIZE").kind == ":"

    return next(node for node in nodes if node.process.poll() is None and holds(node))


def test_frameworks_lose_no_job_when_their_database_moves_or_its_primary_dies(tmp_path):
    gate = tmp_path / "gate"
    with cluster("slotwise", replicas=1) as nodes, Router(nodes) as router, ExitStack() as running:

        def launch(name, command):
            settings = {"REDIS_URL": f"redis://{HOST}:{router.port}/1", "DONE_FILE": str(tmp_path / name)}
            process = running.enter_context(subprocess.Popen(command, cwd=PROGRAMS, env=os.environ | settings))
            running.callback(process.kill)
            return process

        def finished(name):
            return set(map(int, (tmp_path / name).read_text().split())) if (tmp_path / name).exists() else set()

        def work(phase, event):
            """The event comes when jobs are queued and running."""
            first, end = phase * JOBS_PER_PHASE, (phase + 1) * JOBS_PER_PHASE
            gate.unlink(missing_ok=True)
            producers = {name: launch(name, [*command, str(first), str(end)]) for name, command in PRODUCERS.items()}
            for name, producer in producers.items():
                assert producer.wait(PATIENCE_SECONDS) == 0, name
            for name in WORKERS:
                wait_until(f"{name} runs a job", (tmp_path / f"{name}.{first}").exists, PATIENCE_SECONDS)
            event()
            gate.touch()
            for name in producers:
                wait_until(f"{name} is done", lambda name=name: finished(name) == set(range(end)), PATIENCE_SECONDS)

        def move_database():
            import_slots(nodes[0], DATABASE_1_SLOT, DATABASE_1_SLOT)

        workers = [launch(name, command) for name, command in WORKERS.items()]
        work(0, move_database)
        work(1, lambda: holder_of_database(nodes).kill())
        work(2, lambda: None)
        assert [worker.poll() for worker in workers] == [None] * len(workers)


@pytest.fixture(scope="module")
def ports():
    with cluster("slotwise") as nodes, Router(nodes) as router:
        yield {"plain": router.port, "cluster": nodes[0].port}


@pytest.mark.parametrize("mode", ["plain", "cluster"])
@pytest.mark.parametrize("client", CLIENTS)
def test_client(ports, client, mode):
    environment = os.environ | {"NODE_PATH": "/usr/share/nodejs"}
    command = [*CLIENTS[client], mode, str(ports[mode])]
    subprocess.run(command, cwd=PROGRAMS, env=environment, check=True, timeout=PATIENCE_SECONDS)
