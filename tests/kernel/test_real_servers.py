"""Requests of real servers, against their clients' own logs."""

import contextlib
import gzip
import random
import shutil
import sqlite3
import ssl
from collections import Counter, namedtuple
from concurrent.futures import ThreadPoolExecutor

from support import MS, TestCase
from support.clients import HttpClient, PostgresClient, RedisClient, tls_context
from support.daemon import Daemon
from support.web_servers import GoShop, Gunicorn, JavaShop, Nginx, NodeShop, make_identity

SECRET = "s3cr3t7planted"
CONNECTIONS = 8
THRESHOLD = 20 * MS
SLOW_MS = 30

Window = namedtuple("Window", "start_ns duration_ns label status")


def browse(client, number):
    """Each kind of reply that a shop has."""
    for item in range(10):
        client.request(f"/items/{number}{item}?token={SECRET}", "/items/:id",
                       headers=f"Authorization: Bearer {SECRET}\r\n")
    client.request(f"/sleep?ms={SLOW_MS + 2 * number}")
    client.request(f"/reset/{SECRET}", "/reset/:id", "POST", SECRET.encode() * 100)
    client.request(f"/parts?ms={SLOW_MS + 2 * number}")
    client.request("/items", method="HEAD")
    client.request("/large")
    client.request("/items")


def is_bulky(exchange):
    """Its server may wait for the client, and is done once the last byte is in its own buffer."""
    return exchange.reply_size > 32 << 10


def least_ns(exchange):
    if exchange.closed:
        return SLOW_MS * MS if exchange.label in ("GET /sleep", "GET /parts") else 0
    return 0 if is_bulky(exchange) else exchange.answered_ns - exchange.sent_ns


def agrees(window, exchange):
    margin = max(MS, window.duration_ns // 20)
    shortest = least_ns(exchange)
    return (exchange.sending_ns - MS <= window.start_ns <= exchange.sent_ns + MS and
            shortest - margin <= window.duration_ns <= exchange.answered_ns - exchange.sending_ns + margin
            and (window.label, window.status) in ((exchange.label, exchange.status), (None, None)))


def windows_of(capture, report, address):
    """The kept windows on the clients' clock. One that has only ADDRESS for a label has None."""
    with contextlib.closing(sqlite3.connect(capture.path)) as database:
        (origin,), = database.execute("SELECT value FROM settings WHERE name = 'started_monotonic_ns'")
    return [Window(int(origin) + window["start_ns"], window["duration_ns"],
                   None if window["label"] == address else window["label"], window["status"])
            for window in report["kept"]]


def seen_by_label(report):
    return Counter({entry["label"]: entry["seen"] for entry in report["labels"]})


class RealServer(TestCase):
    def assert_no_secret(self, *texts):
        for text in texts:
            self.assertNotIn(SECRET.encode(), text if isinstance(text, bytes) else text.encode())

    def stop(self, recording):
        capture = recording.stop()
        self.assert_no_secret(recording.stderr, *(path.read_bytes() for path in
                                                  self.scratch.glob(f"{capture.path.name}*")))
        return capture.json()

    def drive(self, clients, work):
        """Returns the exchanges of all the clients, which work side by side."""
        for client in clients:
            self.addCleanup(client.close)
            client.log.clear()
        with ThreadPoolExecutor(len(clients)) as pool:
            list(pool.map(work, clients, range(len(clients))))
        return [exchange for client in clients for exchange in client.log]

    def check(self, server, clients, work, inferred=False, old_connections=True):
        if old_connections:
            self.drive(clients[::2], lambda client, _: client.connect())
        rules = {"default": (), "threshold": ("--during", "request", "--slower-than",
                                              f"{THRESHOLD}ns", "--budget", "none")}
        with ThreadPoolExecutor(len(rules)) as pool:
            recordings = list(pool.map(lambda name: self.record(
                "-p", server.pid, *rules[name], output=self.scratch / f"{name}.db"), rules))
            exchanges = self.drive(clients, work)
            counted, timed = pool.map(self.stop, recordings)

        labels = Counter(server.address if inferred else exchange.label for exchange in exchanges)
        self.assertEqual(seen_by_label(counted), labels)
        for report in counted, timed:
            self.assertEqual(report["windows"]["seen"], len(exchanges))
            self.assertEqual(report["counters"]["unpaired_connections"], 0)
            self.assertEqual([entry["inferred"] for entry in report["listeners"]], [inferred])
        self.assertEqual({(window["end"], window["gave_up"]) for window in timed["kept"]},
                         {("close", False)})
        self.assert_same_times(windows_of(recordings[1].capture, timed, f"127.0.0.1:{server.port}"),
                               exchanges)

    def assert_same_times(self, kept, exchanges):
        slow = [exchange for exchange in exchanges if least_ns(exchange) > THRESHOLD + MS]
        missed = [exchange for exchange in slow if not any(agrees(window, exchange) for window in kept)]
        unreal = [window for window in kept if not any(agrees(window, exchange) for exchange in exchanges)]
        self.assertTrue(slow)
        self.assertFalse(missed or unreal, f"\n{missed}\n{unreal}")

    def check_shop(self, server, *contexts):
        clients = [HttpClient(server.port, contexts[number // 2 % len(contexts)] if contexts else None)
                   for number in range(CONNECTIONS)]
        if contexts:
            # A handshake that is half seen cannot be told from a request.
            self.drive(clients[::2], lambda client, _: client.request("/"))
        self.check(server, clients, browse, inferred=bool(contexts))


class Http(RealServer):
    def test_go(self):
        self.check_shop(GoShop(self))

    def test_java(self):
        self.check_shop(JavaShop(self))

    def test_node(self):
        self.check_shop(NodeShop(self))

    def test_gunicorn_with_threads(self):
        self.check_shop(Gunicorn(self, "--workers=2", "--threads=4"))

    def test_gunicorn_with_a_connection_for_each_request(self):
        gunicorn = Gunicorn(self, "--workers=2")
        self.check(gunicorn, [HttpClient(gunicorn.port) for _ in range(CONNECTIONS)], browse,
                   old_connections=False)

    def test_nginx_as_a_proxy(self):
        self.check_shop(Nginx(self, upstream=GoShop(self)))

    def test_nginx_with_files(self):
        nginx = Nginx(self, directives="log_not_found off; location /paced { limit_rate 2k; }")
        (nginx.root / "index.html").write_text("ok")
        (nginx.root / "large").write_bytes(bytes(4 << 20))
        (nginx.root / "paced").write_bytes(bytes(2100))

        def fetch(client, number):
            for _ in range(20):
                client.request(f"/?token={SECRET}")
            client.request(f"/missing/{number}", "/missing/:id")
            client.request("/large", method="HEAD")
            client.request("/paced" if number % 2 else "/large")

        self.check(nginx, [HttpClient(nginx.port) for _ in range(CONNECTIONS)], fetch)


class Tls(RealServer):
    VERSIONS = tls_context(ssl.TLSVersion.TLSv1_3), tls_context(ssl.TLSVersion.TLSv1_2)

    def test_nginx(self):
        self.check_shop(Nginx(self, upstream=GoShop(self), tls=True), *self.VERSIONS)

    def test_go(self):
        self.check_shop(GoShop(self, tls=True), *self.VERSIONS)

    def test_node(self):
        self.check_shop(NodeShop(self, tls=True), *self.VERSIONS)

    def test_http_2_is_counted_as_unpaired(self):
        shop = GoShop(self, tls=True)
        recording = self.record("-p", shop.pid)
        self.execute("node", "-e", """
            const session = require("http2").connect(process.argv[1], {rejectUnauthorized: false});
            session.on("localSettings", () => session.ping(() =>
                session.request({":path": "/"}).on("end", () => session.close()).resume()));
            """, f"https://{shop.address}")
        report = self.stop(recording)
        self.assertEqual([(entry["kind"], entry["connections"]) for entry in report["unpaired"]],
                         [("http2", 1)])


class Databases(RealServer):
    def test_postgres(self):
        postgres = self.postgres(tcp=True)

        def query(client, number):
            for row in range(10):
                client.query(f"SELECT '{SECRET}', {row} IN ({'1, ' * row}2) -- {SECRET}",
                             "SELECT ?, ? IN (?)")
            client.query(f"SELECT pg_sleep({(SLOW_MS + number) / 1000})", "SELECT pg_sleep(?)")
            client.query("SELECT generate_series(1, 20000)", "SELECT generate_series(?, ?)")
            client.prepare("nap", "SELECT pg_sleep($1), $$a$$", "SELECT pg_sleep(?), ?")
            client.prepare("echo", "SELECT $1::text", "SELECT ?::text")
            client.execute("nap", str((SLOW_MS + number) / 1000), "SELECT pg_sleep(?), ?")
            client.execute("echo", SECRET, "SELECT ?::text")

        self.check(postgres, [PostgresClient(postgres.port) for _ in range(CONNECTIONS)], query)

        self.check_postgres_s_own_clients(postgres)

    def check_postgres_s_own_clients(self, postgres):
        identity = make_identity(self)
        shutil.chown(identity, "nobody")
        identity.chmod(0o600)
        postgres.query("CREATE TABLE t (a text)", "ALTER SYSTEM SET ssl = on",
                       f"ALTER SYSTEM SET ssl_cert_file = '{identity}'",
                       f"ALTER SYSTEM SET ssl_key_file = '{identity}'", "SELECT pg_reload_conf()")
        postgres.server.wait_until(lambda: postgres.query("SHOW ssl") == "on", "TLS")
        recording = self.record("-p", postgres.pid)
        expected = Counter({"COPY t FROM STDIN": 1, "COPY t TO STDOUT": 1,
                            f"127.0.0.1:{postgres.port}": 3})
        for mode in "simple", "extended", "prepared":
            script = self.scratch / f"{mode}.sql"
            script.write_text(f"\\set n random(-9999, 9999)\nSELECT :n AS {mode}")
            postgres.pgbench("--no-vacuum", f"--file={script}", f"--protocol={mode}", "--client=8",
                             "--transactions=100").wait()
            expected[f"SELECT ? AS {mode}"] = 8 * (100 + (mode == "prepared"))
        psql = postgres.session("-c", "COPY t FROM STDIN", "-c", "COPY t TO STDOUT")
        psql.write(f"{SECRET}\n" * 4000)
        psql.close_stdin()
        psql.wait()
        postgres.session("-h", "127.0.0.1", "-d", "sslmode=require", *["-c", "SELECT 1"] * 3).wait()
        self.assertEqual(seen_by_label(self.stop(recording)), expected)

    def test_redis(self):
        redis = self.redis(tcp=True)

        def command(client, number):
            client.pipeline(f"AUTH {SECRET}")
            client.pipeline(f"RPUSH list{number} {f'{SECRET} ' * 300}")
            for _ in range(10):
                client.pipeline(f"SET {SECRET} {SECRET}", *[f"LRANGE list{number} 0 -1"] * 20)
                client.pipeline(f"GET {SECRET}")
            client.pipeline("MULTI", "INCR counter", "EXEC")
            client.pipeline(f"BLPOP {SECRET}-list {SLOW_MS / 1000}", "PING")

        self.check(redis, [RedisClient(redis.port) for _ in range(CONNECTIONS)], command)

        recording = self.record("-p", redis.pid)
        redis.benchmark("-t", "ping_inline,set", "-c", 50, "-n", 5000).wait()
        redis.benchmark("-t", "get", "-c", 50, "-n", 16000, "-P", 16).wait()
        seen = seen_by_label(self.stop(recording))
        self.assertEqual(seen, {"CONFIG": 2, "PING": 5000, "SET": 5000, "GET": 1000})


class Privacy(RealServer):
    def test_no_secret_reaches_the_daemon_s_files_log_or_routes(self):
        shop = GoShop(self)
        daemon = Daemon(self, {"shop": {"pid": shop.pid}}, serve_labels="yes").start()
        daemon.wait_for_state("shop", "running")
        client = HttpClient(shop.port)
        with ThreadPoolExecutor(1) as pool:
            profile = pool.submit(daemon.get, "/debug/pprof/profile?rule=shop&seconds=1")
            while not profile.done():
                self.drive([client], lambda client, _: client.request(
                    f"/sleep?ms={SLOW_MS}&key={SECRET}", headers=f"Cookie: {SECRET}\r\n"))
                self.drive([client], browse)
        routes = gzip.decompress(profile.result()[1]), daemon.get("/metrics")[1], daemon.status()
        self.assertIn(b"GET /sleep", routes[0])
        daemon.stop()
        files = [path.read_bytes() for path in daemon.settings["output"].rglob("*") if path.is_file()]
        self.assertIn(b"POST /reset/:id", b"".join(files))
        self.assert_no_secret(*routes, *files, daemon.process.stderr)

    def test_random_paths_grow_nothing(self):
        nginx = Nginx(self, directives="return 200 ok;")
        client = HttpClient(nginx.port)
        generator = random.Random(1)

        def ask_for_words(client, _):
            for _ in range(count):
                syllables = (generator.choice("gklmnprst") + generator.choice("aeiou") for _ in range(5))
                client.request(f"/{''.join(syllables)}")

        labels = []
        for count in 1500, 4500:
            recording = self.record("-p", nginx.pid)
            self.drive([client], ask_for_words)
            seen = seen_by_label(self.stop(recording))
            self.assertEqual(seen.total(), count)
            labels.append(len(seen))
        self.assertEqual(labels[0], labels[1])
