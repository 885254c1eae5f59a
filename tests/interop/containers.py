"""Runs a copy of deploy/ on the Docker engine, with base images made of this machine's own programs.

COMPOSE_BIN names a folder that holds `docker-compose` version 2, where `docker compose` does not work already.
"""

import json
import os
import re
import secrets
import shutil
import subprocess
import tarfile
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Self

from servers import ROOT, peer_program, reserve_ports, slotwise_binary

# What the Dockerfile and the compose file ask of the runtime image.
TOOLS = ("sh", "cat", "install", "mv", "od", "sync", "tr")


def has_engine() -> bool:
    return bool(shutil.which("docker")) and subprocess.run(["docker", "info"], capture_output=True).returncode == 0


def libraries(program: Path) -> set[Path]:
    listing = subprocess.run(["ldd", program], capture_output=True, text=True, check=True).stdout
    return {Path(os.path.normpath(path)) for path in re.findall(r"(/\S+) \(0x", listing)}


class Deployment:
    """A compose project with a name, ports and images of its own. All of it is removed after a `with` block."""

    def __init__(self) -> None:
        self.cleanup, self.name = ExitStack(), f"slotwise-test-{secrets.token_hex(4)}"
        self.root = Path(self.cleanup.enter_context(TemporaryDirectory()))
        self.folder = Path(shutil.copytree(ROOT / "deploy", self.root / "deploy", ignore=lambda *_: [".env"]))
        self.router_port = (reserve_ports(self.cleanup, 19) + 9) // 10 * 10
        self.environment = {name: value for name, value in os.environ.items() if not name.startswith("COMPOSE_")} | {
            "COMPOSE_PROJECT_NAME": self.name,
            "ROUTER_PORT": str(self.router_port),
            "NODE_PORTS": str(self.router_port // 10),
            "BUILD_IMAGE": f"{self.name}-tools",
            "RUNTIME_IMAGE": f"{self.name}-base",
        }
        if compose := os.environ.get("COMPOSE_BIN"):
            (self.root / "config").mkdir()
            (self.root / "config" / "config.json").write_text(json.dumps({"cliPluginsExtraDirs": [compose]}))
            self.environment["DOCKER_CONFIG"] = str(self.root / "config")

    def __enter__(self) -> Self:
        with self.cleanup:
            stripped, cli = self.root / "slotwise", peer_program("redis-cli")
            subprocess.run(["strip", "-o", stripped, slotwise_binary()], check=True)
            tools = {Path("/bin", tool): Path(shutil.which(tool) or tool) for tool in TOOLS}
            base = tools | {path: path for program in (*tools.values(), stripped) for path in libraries(program)}
            self.make_image("base", base)
            # redis-cli finds its libraries beside itself.
            self.make_image(
                "tools", base | {Path("/usr/local/bin/slotwise"): stripped} | {it: it for it in (cli, *libraries(cli))}
            )
            stripped.unlink()
            self.cleanup.callback(self.run, "docker", "image", "rm", "--force", self.name)
            self.cleanup.callback(self.compose, "--profile", "*", "down", "--volumes", "--timeout", "0")
            self.cleanup = self.cleanup.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self.cleanup.close()

    def make_image(self, suffix: str, files: dict[Path, Path]) -> None:
        archive = self.root / "image.tar"
        with tarfile.open(archive, "w", dereference=True) as tar:
            for name, source in files.items():
                tar.add(source, str(name))
        self.run("docker", "import", str(archive), f"{self.name}-{suffix}")
        self.cleanup.callback(self.run, "docker", "image", "rm", f"{self.name}-{suffix}")
        archive.unlink()

    def run(self, *command: str) -> str:
        """Runs a program in the folder of the compose file, and gives its output."""
        done = subprocess.run(
            command, cwd=self.folder, env=self.environment, stdin=subprocess.DEVNULL, capture_output=True, timeout=300
        )
        if done.returncode != 0:
            raise RuntimeError(f"{' '.join(command)} failed:\n{done.stdout.decode()}{done.stderr.decode()}")
        return done.stdout.decode()

    def compose(self, *words: str) -> str:
        return self.run("docker", "compose", *words)

    def container(self, service: str) -> str:
        return f"{self.name}-{service}-1"

    def addresses(self) -> set[str]:
        """The IP addresses of the running containers."""
        network = json.loads(self.run("docker", "network", "inspect", f"{self.name}_default"))[0]
        return {container["IPv4Address"] for container in network["Containers"].values()}
