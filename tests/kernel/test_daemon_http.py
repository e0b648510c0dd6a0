"""The daemon's routes, with their real readers and with clients that misbehave."""

import contextlib
import gzip
import json
import os
import re
import socket
import sqlite3
import urllib.parse

from support import MS, SECOND, TestCase, needs, wait_until
from support.daemon import NO_PROXY, Daemon, Service
from support.scrapers import Scraped, documented

PROFILE = "/debug/pprof/profile"


@needs("uprobes")
class Routes(TestCase):
    def setUp(self):
        self.service = Service(self)
        rule = {"pid": self.service.pid, "during": "func:request", "label": "arg0",
                "budget": "none"}
        self.daemon = Daemon(self, {"api": rule}, rotate="1s", serve_labels="yes").start()

    def connect(self, request=""):
        client = self.enterContext(socket.create_connection(("127.0.0.1", self.daemon.port), 30))
        client.sendall(request.encode())
        return client

    def ask_for_profile(self, seconds):
        return self.connect(f"GET {PROFILE}?rule=api&seconds={seconds} HTTP/1.0\r\n\r\n")

    def causes_beyond_durations(self):
        metrics = self.daemon.metrics()
        return sum(value for name, value in metrics.items()
                   if name.startswith('perfgate_cause_seconds_total{rule="api",reason=')
                   ) - metrics['perfgate_window_duration_seconds_sum{rule="api"}']

    @needs("program:promtool")
    def test_metrics_pass_promtool_and_hold_every_counter(self):
        self.service.do("serve", 30, 0, 0)
        self.service.do("serve", 4, 30000, 0)
        self.daemon.wait_for_count("api", "windows_kept", 34)
        count = 'perfgate_window_duration_seconds_count{rule="api"}'
        wait_until(lambda: self.daemon.metrics()[count] == 34, "the histogram")
        wait_until(lambda: abs(self.causes_beyond_durations()) < 1e-6, "the causes to add up")
        page = self.scratch / "metrics"
        page.write_bytes(self.daemon.get("/metrics")[1])
        with page.open() as text:
            self.assertEqual(self.execute("promtool", "check", "metrics", stdin=text).stderr, "")

        metrics = self.daemon.metrics()
        bucket = 'perfgate_window_duration_seconds_bucket{{rule="api",le="{}"}}'.format
        self.assertBetween(metrics[bucket("0.025")], 28, 30)
        self.assertEqual(metrics[bucket("10")], 34)
        self.assertGreater(metrics["process_resident_memory_bytes"], 1 << 20)
        self.assertGreater(metrics["process_cpu_seconds_total"], 0)
        status = json.loads(self.daemon.status("api", "--json"))["rules"][0]
        for counter in status["counters"]:
            self.assertIn(f'perfgate_{re.sub("_ns$", "_seconds", counter)}_total{{rule="api"}}',
                          metrics)
        for name in re.findall(r"\bperfgate_\w+", documented("perfgate-alerts.yml")):
            self.assertIn(name, {series.partition("{")[0] for series in metrics})
        self.daemon.stop()
        self.assertEqual(round(metrics['perfgate_window_duration_seconds_sum{rule="api"}'] * SECOND),
                         sum(window["duration_ns"] for window in self.daemon.kept("api")))

    @needs("program:prometheus")
    def test_prometheus_scrapes_it_and_answers_a_query(self):
        self.service.do("serve", 25, 3000, 0)
        config = self.scratch / "prometheus.yml"
        config.write_text(json.dumps({"scrape_configs": [{
            "job_name": "perfgate", "scrape_interval": "200ms",
            "static_configs": [{"targets": [f"127.0.0.1:{self.daemon.port}"]}]}]}))
        server = self.start("prometheus", f"--config.file={config}", "--storage.tsdb.path=tsdb",
                            "--web.listen-address=127.0.0.1:0")
        server.wait_for_output("ready to receive web requests")
        address = re.search(r'msg="Listening on" address=(\S+)', server.stderr)[1]

        def query(text):
            url = f"http://{address}/api/v1/query?query={urllib.parse.quote(text)}"
            with NO_PROXY.open(url) as reply:
                return [float(row["value"][1]) for row in json.load(reply)["data"]["result"]]

        server.wait_until(lambda: query('perfgate_windows_kept_total{rule="api"} + '
                                        'perfgate_window_duration_seconds_count') == [50], "scrapes")
        [fastest] = query("histogram_quantile(0.01, perfgate_window_duration_seconds_bucket)")
        self.assertBetween(fastest, 0.0025, 0.025)

    def labels_with_weight(self):
        """A window that only ran, and got no sample, adds its time to the samples of the others."""
        numbers = []
        for path in self.daemon.captures("api"):
            with contextlib.closing(sqlite3.connect(path)) as capture:
                numbers += [int(label) for label, in capture.execute(
                    "SELECT label FROM kept WHERE running_ns < duration_ns "
                    "OR id IN (SELECT window FROM samples)")]
        return sorted(numbers)

    @needs("program:go")
    def test_pprof_reads_the_windows_of_its_seconds_across_rotations(self):
        self.service.do("serve", 10, 1000, 0)
        self.service.begin("serve", 100000, 2000, 8000)
        self.service.process.wait_for_log("request", 11)
        environment = {"PPROF_TMPDIR": str(self.scratch), "HOME": str(self.scratch),
                       "NO_PROXY": "127.0.0.1"}
        top = self.execute("go", "tool", "pprof", "-top", "-cum", "-symbolize=none",
                           self.daemon.url(f"{PROFILE}?rule=api&seconds=3"), env=environment)
        self.assertRegex(top.stdout, r"(?m)100%\s+request$|9\d\.\d+%\s+request$")
        self.assertRegex(top.stdout, r"(?m)%\s+work$")

        [saved] = self.scratch.glob("*.pb.gz")
        raw = self.execute("go", "tool", "pprof", "-raw", saved, env=environment).stdout
        served = sorted({int(number) for number in re.findall(r"label:\[(\d+)\]", raw)})
        self.daemon.stop()
        self.assertEqual(served, [number for number in self.labels_with_weight()
                                  if served[0] <= number <= served[-1]])
        ends = {entry["number"]: entry["end_ns"] for entry in self.service.process.log("request")}
        self.assertGreater(served[0], 10)
        self.assertNear(ends[served[-1]] - ends[served[0]], 3 * SECOND, plus=300 * MS)

    def test_no_route_gives_labels_unless_the_config_says_so(self):
        secret = "hunter2"
        path = self.scratch / secret
        os.mkfifo(path)  # its open waits, whereas a quick one is seldom sampled
        reader = self.start("sh", "-c",
                            f"while :; do cat {path} & sleep 0.02; : >{path}; wait; done")
        daemon = Daemon(self, {"api": {"pid": reader.pid, "during": "syscall:openat",
                                       "label": "str(filename)", "budget": "none"}}).start()

        def served():
            status, profile = daemon.get(f"{PROFILE}?rule=api&seconds=1")
            self.assertEqual(status, 200)
            self.assertIn(b"openat", gzip.decompress(profile))
            return gzip.decompress(profile) + b"".join(
                daemon.get(route)[1] for route in ("/", "/metrics", "/healthz", PROFILE))

        self.assertNotIn(secret.encode(), served())
        self.assertIn(str(path), [window["label"] for window in daemon.kept("api")])
        daemon.settings["serve_labels"] = "yes"
        self.assertIn("1 unchanged", daemon.reload())
        self.assertIn(secret.encode(), served())
        daemon.settings["serve_labels"] = None
        daemon.reload()
        self.assertNotIn(secret.encode(), served())

    def test_requests_are_checked_and_change_nothing(self):
        for route, status in [
            ("/", 404), ("/metrics/../x", 404), (PROFILE, 400), (f"{PROFILE}?rule=b", 404),
            (f"{PROFILE}?rule=../api&seconds=1", 404), (f"{PROFILE}?rule=api&seconds=1", 200),
            (f"{PROFILE}/", 400), (f"{PROFILE}/b?rule=api", 404), (f"{PROFILE}/api?seconds", 400),
            (f"{PROFILE}/api?seconds=1&seconds=x", 400),
            *((f"{PROFILE}?rule=api&seconds={n}", 400) for n in ("0", "-1", "301", "", "1x", 9**99)),
        ]:
            self.assertEqual(self.daemon.get(route)[0], status, route)
        for method in "POST", "PUT", "DELETE":
            self.assertEqual(self.daemon.get("/metrics", method)[0], 405)
        self.assertEqual(self.daemon.get("/healthz", "HEAD"), (200, b""))
        for size, reply in (16 << 10, rb"^HTTP/1.1 200"), (64 << 10, rb"^HTTP/1.1 431|^$"):
            request = "GET /metrics HTTP/1.1\r\nHost: a\r\nCookie: ".ljust(size - 4, "x") + "\r\n\r\n"
            answer = b""
            with contextlib.suppress(ConnectionError):  # A refusal leaves the rest unread.
                answer = self.connect(request).recv(100)
            self.assertRegex(answer, reply)
        self.assertEqual(self.daemon.state("api"), "running")

    def test_a_profile_that_has_lost_a_capture_is_refused(self):
        client = self.ask_for_profile(3)
        wait_until(lambda: len(self.daemon.captures("api")) > 2, "two rotations")
        self.daemon.captures("api")[1].unlink()
        self.assertRegex(client.recv(100), rb"^HTTP/1.1 507")

    def test_slow_clients_hold_up_nothing(self):
        def one_more_profile():
            return self.daemon.get(f"{PROFILE}?rule=api&seconds=1")[0]

        def is_full():
            if one_more_profile() == 429:
                return True
            profiles.append(self.ask_for_profile(300))  # The check itself may have displaced one.
            return False

        profiles = [self.ask_for_profile(300) for _ in range(32)]
        wait_until(is_full, "the limit on profiles")
        idlers = [self.connect("GET /metr") for _ in range(80)]
        self.service.do("serve", 50, 100, 0)
        self.daemon.wait_for_count("api", "windows_kept", 50)
        self.assertIn("1 unchanged", self.daemon.reload())
        for idler in idlers[0], idlers[-1]:  # one is pushed out, and the other runs out of time
            with contextlib.suppress(ConnectionResetError):
                self.assertEqual(idler.recv(1), b"")
        profiles[0].close()
        wait_until(lambda: one_more_profile() == 200, "the place of a client that left")
        self.daemon.stop()
        self.assertEqual(self.daemon.labels("api"), list(range(1, 51)))


@needs("uprobes")
class Scrapers(TestCase):
    def test_the_documented_paths_give_whole_profiles_however_small_the_disk_limit(self):
        service = Service(self)
        rule = {"pid": service.pid, "during": "func:request", "label": "arg0", "budget": "none"}
        daemon = Daemon(self, {"slow-queries": rule}, rotate="1s", disk_limit="512KiB",
                        serve_labels="yes").start()
        [path] = {re.search(r'path[ =:"]+([^\s"]+)', documented(name))[1]
                  for name in ("parca.yaml", "config.alloy")}
        service.begin("serve", 100000, 1000, 2000)
        service.process.wait_for_log("request")

        status, body = daemon.get(f"{path}?seconds=200&seconds=3&seconds=100&timeout=9")
        self.assertEqual(status, 200, body)
        scraped = Scraped(body)
        self.assertEqual((scraped.type, scraped.seconds), ("wall", 3))
        served = sorted(map(int, scraped.labels["label"]))
        # A capture holds a third of them. A window with no sample may have no weight.
        self.assertGreater(len(served), 0.9 * (served[-1] - served[0]))
        ends = {entry["number"]: entry["end_ns"] for entry in service.process.log("request")}
        self.assertGreater(ends[served[-1]] - ends[served[0]], 2 * SECOND)
        wait_until(lambda: daemon.metrics()["perfgate_captures_deleted_total"] >= 2,
                   "the limit to take what the profile had held")
