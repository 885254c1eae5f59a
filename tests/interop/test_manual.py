"""The commands of the README and of the getting-started page work, and what deploy/ ships is well formed."""

import json
import os
import re
import signal
import subprocess
import urllib.request
from contextlib import ExitStack

import pytest

from routed import Router
from servers import HOST, ROOT, peer_program, reserve_ports, slotwise_binary, wait_until

FIRST_PORT, PORTS = 6379, 8
# What a command prints once it serves, if it runs until Ctrl-C.
SERVERS = {"slotwise up": "The cluster is up", "slotwise node": "Ready to accept"}


def commands(page):
    """The lines of the page's shell blocks. Those that install or test, and those for Docker, have other tests."""
    blocks = re.findall(r"```sh\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)
    lines = [line for block in blocks if "docker" not in block for line in block.splitlines()]
    return [line for line in lines if not line.startswith("cargo")]


@pytest.mark.parametrize("page", ["README.md", "docs/getting-started.md"])
def test_the_commands_of_a_page_do_what_it_says(page, tmp_path):
    with ExitStack() as stack:
        port, checked = reserve_ports(stack, PORTS), 0
        folders = [slotwise_binary().parent, peer_program("redis-cli").parent, os.environ["PATH"]]
        options = {"shell": True, "cwd": tmp_path, "env": os.environ | {"PATH": ":".join(map(str, folders))}}
        for number, line in enumerate(commands(page)):
            command, _, comment = line.partition("  # ")
            # The same commands, on ports that are free.
            command = re.sub(r"\b63[78]\d\b", lambda it: str(int(it[0]) - FIRST_PORT + port), command)
            command = command.replace("slotwise up", f"slotwise up --port {port}")
            command = command.replace("redis-cli", f"redis-cli -e -p {port}")
            if greeting := next((text for name, text in SERVERS.items() if name in command), None):
                log = tmp_path / f"{number}.log"
                with log.open("w") as output:
                    server = subprocess.Popen(command, stdout=output, stderr=output, start_new_session=True, **options)
                stack.callback(server.wait)
                stack.callback(os.killpg, server.pid, signal.SIGINT)
                wait_until(f"`{line}` serves", lambda log=log, greeting=greeting: greeting in log.read_text())
                continue
            printed = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True, **options).stdout
            if comment.startswith("prints "):
                assert printed.strip() == comment.removeprefix("prints "), line
                checked += 1
        assert checked >= 2


def test_links_between_pages_lead_somewhere():
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]:
        for path, anchor in re.findall(r"\]\((?!http)([\w./-]*)(?:#([\w-]+))?\)", page.read_text()):
            target = page.parent / path if path else page
            assert target.exists(), f"{page.name}: {path}"
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
                assert anchor in [re.sub(r"[^\w -]", "", it.lower()).replace(" ", "-") for it in headings], page.name


def test_alerts_and_the_dashboard_ask_sound_questions_of_real_metrics(start, tmp_path):
    folder = ROOT / "deploy" / "monitoring"
    subprocess.run(["promtool", "check", "config", folder / "prometheus.yml"], check=True)
    panels = json.loads((folder / "dashboard.json").read_text())["panels"]
    rules = [{"record": f"panel_{panel['id']}", "expr": panel["targets"][0]["expr"]} for panel in panels]
    (tmp_path / "rules.yml").write_text(json.dumps({"groups": [{"name": "panels", "rules": rules}]}))
    subprocess.run(["promtool", "check", "rules", tmp_path / "rules.yml"], check=True)

    with ExitStack() as stack:
        port = reserve_ports(stack, 2)
        node = start("slotwise", "--cluster-enabled", "yes", "--metrics-port", port)
        with node.connect() as connection:
            connection.ok("CLUSTER", "ADDSLOTSRANGE", 0, 16383)
            connection.ok("SET", "a", "b")
            connection.call("INCR", "a")
        stack.enter_context(Router([node], "--metrics-port", str(port + 1)))
        asked = set(re.findall(r"slotwise_\w+", json.dumps(rules) + (folder / "alerts.yml").read_text()))

        def offered(port):
            with urllib.request.urlopen(f"http://{HOST}:{port}/metrics") as reply:
                return set(re.findall(r"^\w+", reply.read().decode(), re.MULTILINE))

        def missing():
            return asked - offered(port) - offered(port + 1)

        wait_until(f"the node or the router has {missing()}", lambda: not missing())
