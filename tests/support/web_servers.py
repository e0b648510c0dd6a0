"""Debian's nginx and gunicorn, and the services of tests/services, each on a port of loopback.

Each shop answers "ok" to any path but these:
  /sleep?ms=N   sleeps first
  /parts?ms=N   sends a first chunk, sleeps, and sends the rest
  /large        sends 1 MiB
Those in Java and Node also have:
  /stall?ms=N     logs "stalling", and computes
  /collect        collects garbage
  /rates?port=N   asks the shop at that port for /sleep?ms=100
  /locked?ms=N    in Java: waits for a monitor, whose holder computes
  /housekeep      in Node: starts a timer that computes for 20 ms in every 50
That in Go has the routes of `planted`, in shop.go.
"""

from pathlib import Path
from typing import Any

from .fixtures import Fixtures
from .machine import BUILD, ROOT
from .ports import LOOPBACK, is_listening, reserve_port

SOURCES = ROOT / "tests" / "services"
PROGRAMS = BUILD / "tests" / "services"


def make_identity(fixtures: Fixtures) -> Path:
    """A file with a new key and its certificate."""
    path = fixtures.folder("tls") / "identity.pem"
    fixtures.execute("openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt",
                     "ec_paramgen_curve:P-256", "-nodes", "-subj", "/CN=shop",
                     "-keyout", path, "-out", path)
    return path


class WebServer:
    """Subclasses take the options of Fixtures.start()."""

    def __init__(self, fixtures: Fixtures) -> None:
        self._fixtures = fixtures
        self.port = reserve_port(fixtures.cleanups)
        self.address = f"{LOOPBACK}:{self.port}"

    def _start(self, *argv: object, **options: Any) -> None:
        self.process = self._fixtures.start(*argv, **options)
        self.pid = self.process.pid
        self.process.wait_until(lambda: is_listening(self.port), f"a listener on {self.address}")


class GoShop(WebServer):
    def __init__(self, fixtures: Fixtures, tls: bool = False, program: Path = PROGRAMS / "shop",
                 **options: Any) -> None:
        super().__init__(fixtures)
        self._start(program, self.address, *([make_identity(fixtures)] if tls else []), **options)


class JavaShop(WebServer):
    def __init__(self, fixtures: Fixtures, *flags: str, java: str | Path = "java",
                 **options: Any) -> None:
        super().__init__(fixtures)
        self._start(java, *flags, "-cp", PROGRAMS, "Shop", self.port, **options)


class NodeShop(WebServer):
    def __init__(self, fixtures: Fixtures, tls: bool = False, node: str | Path = "node",
                 flags: tuple[str, ...] = (), **options: Any) -> None:
        super().__init__(fixtures)
        self._start(node, *flags, SOURCES / "shop.js", self.port,
                    *([make_identity(fixtures)] if tls else []), **options)


class Gunicorn(WebServer):
    """FLAGS are gunicorn's, such as --workers=2 or --threads=4."""

    def __init__(self, fixtures: Fixtures, *flags: str, application: str = "shop:application",
                 **options: Any) -> None:
        super().__init__(fixtures)
        self._start("/usr/bin/python3", "-B", "-m", "gunicorn", "--bind", self.address,
                    "--pythonpath", SOURCES, "--keep-alive=300", *flags, application, **options)


class Nginx(WebServer):
    """Two workers serve the files in `root` by sendfile, or pass every request to UPSTREAM."""

    def __init__(self, fixtures: Fixtures, upstream: WebServer | None = None, tls: bool = False,
                 directives: str = "", **options: Any) -> None:
        super().__init__(fixtures)
        folder = fixtures.folder("nginx")
        self.root = fixtures.folder("files")
        if tls:
            identity = make_identity(fixtures)
            directives += f"""ssl_certificate {identity}; ssl_certificate_key {identity};
                              ssl_protocols TLSv1.2 TLSv1.3;"""
        if upstream:
            directives += f"location / {{ proxy_pass http://{upstream.address}; }}"
        temporary = "".join(f"{kind}_temp_path {kind};"
                            for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
        (folder / "nginx.conf").write_text(f"""
            daemon off; worker_processes 2; pid pid; error_log stderr; events {{}}
            http {{
                access_log off; sendfile on; keepalive_requests 1000000; {temporary}
                server {{
                    listen {self.address} {"ssl" if tls else ""}; root {self.root}; {directives}
                }}
            }}""")
        self._start("/usr/sbin/nginx", "-e", "stderr", "-p", folder, "-c", "nginx.conf", **options)
