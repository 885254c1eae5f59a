"""Certificates, and servers that speak only TLS."""

import ssl
import subprocess
from collections.abc import Sequence
from pathlib import Path

from routed import Router
from servers import Product, Server, peer_program
from wire import Connection


class Authority:
    """A CA in a folder, and one certificate that it has signed, which serves clients and servers alike."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir(exist_ok=True)
        self.ca, self.ca_key, self.cert, self.key = (folder / name for name in ("ca.crt", "ca.key", "it.crt", "it.key"))
        self._make(self.ca, self.ca_key, folder.name)
        self.issue("first")

    def issue(self, name: str) -> None:
        signing = ("-CA", str(self.ca), "-CAkey", str(self.ca_key), "-addext", "basicConstraints=CA:FALSE")
        self._make(self.cert, self.key, name, *signing)

    def _make(self, cert: Path, key: Path, name: str, *more: str) -> None:
        openssl = peer_program("redis-server").with_name("openssl")
        request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2"
        command = [str(openssl), *request.split(), "-subj", f"/CN={name}", "-out", str(cert), "-keyout", str(key)]
        subprocess.run([*command, *more], check=True, capture_output=True)

    def directives(self) -> list[str]:
        return ["--tls-cert-file", str(self.cert), "--tls-key-file", str(self.key), "--tls-ca-cert-file", str(self.ca)]

    def cli_options(self) -> list[str]:
        """For `redis-cli` and `slotwise cluster`."""
        return ["--tls", "--cacert", str(self.ca), "--cert", str(self.cert), "--key", str(self.key)]

    def context(self, shown: "Authority | None") -> ssl.SSLContext:
        """For a client that trusts this CA, and shows the certificate of `shown`."""
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.check_hostname = False
        context.load_verify_locations(self.ca)
        if shown:
            context.load_cert_chain(shown.cert, shown.key)
        return context


class TlsServer(Server):
    def __init__(self, product: Product, authority: Authority, *directives: str | int, launcher: Sequence[str] = ()):
        super().__init__(product, *authority.directives(), *directives, launcher=launcher)
        self.directives += ["--port", "0", "--tls-port", str(self.port)]
        self.context = authority.context(authority)

    def connect(self) -> Connection:
        return Connection(self.address, tls=self.context)


class TlsRouter(Router):
    def __init__(self, nodes: Sequence[Server], authority: Authority, *options: str) -> None:
        super().__init__(nodes, *authority.directives(), "--tls-cluster", *options)
        self.context = authority.context(authority)

    def command(self) -> list[str]:
        return [*("--tls-port" if word == "--port" else word for word in super().command()), "--port", "0"]

    def connect(self) -> Connection:
        return Connection(self.address, tls=self.context)
