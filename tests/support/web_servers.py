"""Debian's nginx and gunicorn, and the services of tests/services, each on a port of loopback.

Each shop answers "ok" to any path but these:
  /sleep?ms=N   sleeps first
  /parts?ms=N   sends a first chunk, sleeps, and sends the rest
  /large        sends 1 MiB
"""

from pathlib import Path
from typing import Any

from .fixtures import Fixtures
from .machine import BUILD, ROOT
from .ports import LOOPBACK, is_listening, reserve_port

SOURCES = ROOT / "tests" / "services"
PROGRAMS = BUILD / "tests" / "services"
# Without the flag, a JVM that is killed leaves a file in /tmp.
JAVA = ("java", "-XX:+PerfDisableSharedMem", "-cp", PROGRAMS)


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


class Service(WebServer):
    """Runs COMMAND, in which the words PORT and ADDRESS stand for those that it is to listen on."""

    def __init__(self, fixtures: Fixtures, *command: object, **options: Any) -> None:
        super().__init__(fixtures)
        places: dict[object, object] = {"PORT": self.port, "ADDRESS": self.address}
        self._start(*(places.get(word, word) for word in command), **options)


class GoShop(Service):
    def __init__(self, fixtures: Fixtures, tls: bool = False, **options: Any) -> None:
        super().__init__(fixtures, PROGRAMS / "shop", "ADDRESS",
                         *([make_identity(fixtures)] if tls else []), **options)


class JavaShop(Service):
    def __init__(self, fixtures: Fixtures, **options: Any) -> None:
        super().__init__(fixtures, *JAVA, "Shop", "PORT", **options)


class NodeShop(Service):
    def __init__(self, fixtures: Fixtures, tls: bool = False, **options: Any) -> None:
        super().__init__(fixtures, "node", SOURCES / "shop.js", "PORT",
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
