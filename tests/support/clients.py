"""Clients that time their requests by the kernel's clock, so that a busy machine blurs nothing."""

import http.client
import io
import socket
import ssl
import struct
import time
from dataclasses import dataclass
from typing import Any

from .machine import SECOND
from .ports import LOOPBACK

SO_TIMESTAMPNS = 35
TIMESPEC = struct.Struct("qq")


@dataclass
class Exchange:
    """Times are CLOCK_MONOTONIC. On loopback, a request arrives while it is being sent."""

    label: str
    sending_ns: int
    sent_ns: int
    answered_ns: int  # when the reply's last byte reached the client's socket
    reply_size: int
    status: int | None
    closed: bool = False  # `answered_ns` may then be the close's, which the kernel merges with the reply


class TimedSocket(io.RawIOBase):
    """A connection to PORT. With TLS, the handshake's last message goes with the first request."""

    def __init__(self, port: int, tls: ssl.SSLContext | None = None) -> None:
        self._socket = socket.create_connection((LOOPBACK, port), timeout=60)
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._socket.setsockopt(socket.SOL_SOCKET, SO_TIMESTAMPNS, 1)
        self._tls: ssl.SSLObject | None = None
        self.received_ns = self.received_size = 0
        if tls:
            self.start_tls(tls)

    def start_tls(self, context: ssl.SSLContext) -> None:
        self._incoming, self._outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
        self._tls = context.wrap_bio(self._incoming, self._outgoing)
        self._until_tls_allows(self._tls.do_handshake)

    def _until_tls_allows(self, operation: Any, *arguments: object) -> Any:
        while True:
            try:
                return operation(*arguments)
            except ssl.SSLWantReadError:
                self._socket.sendall(self._outgoing.read())
                self._incoming.write(self._receive(1 << 16))

    def _receive(self, size: int) -> bytes:
        data, ancillary, _, _ = self._socket.recvmsg(size, socket.CMSG_SPACE(TIMESPEC.size))
        assert data, "the server closed the connection"
        self.received_size += len(data)
        # The kernel turns timestamps on a moment after it is first asked.
        self.received_ns = time.monotonic_ns()
        for _, _, stamp in ancillary:
            seconds, nanoseconds = TIMESPEC.unpack(stamp)
            self.received_ns = seconds * SECOND + nanoseconds - _wall_clock_lead()
        return data

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = (self._until_tls_allows(self._tls.read, len(buffer)) if self._tls
                else self._receive(len(buffer)))
        buffer[:len(data)] = data
        return len(data)

    def send(self, data: bytes) -> tuple[int, int]:
        """Returns two times, between which the first byte arrived."""
        if self._tls:
            self._tls.write(data)
            data = self._outgoing.read()
        self.received_size = 0
        before = time.monotonic_ns()
        self._socket.sendall(data)
        return before, time.monotonic_ns()

    def close(self) -> None:
        self._socket.close()
        super().close()


def _wall_clock_lead() -> int:
    """A preemption between the two readings can only make it look larger."""
    return min(-time.monotonic_ns() + time.time_ns() for _ in range(3))


def tls_context(version: ssl.TLSVersion = ssl.TLSVersion.TLSv1_3) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = False
    context.verify_mode = ssl.CERT_NONE
    context.maximum_version = version
    return context


class Client:
    """One connection, made when first needed. `log` has each exchange, with the label it should get."""

    def __init__(self, port: int, tls: ssl.SSLContext | None = None) -> None:
        self._port, self._tls = port, tls
        self._socket: TimedSocket | None = None
        self.log: list[Exchange] = []

    def connect(self) -> TimedSocket:
        if not self._socket:
            self._socket = TimedSocket(self._port, self._tls)
            self._reader = io.BufferedReader(self._socket, 1 << 16)
        return self._socket

    def close(self) -> None:
        if self._socket:
            self._socket.close()
        self._socket = None

    def _read_reply(self) -> int | None:
        raise NotImplementedError

    def _exchange(self, label: str, request: bytes, replies: int = 1) -> None:
        connection = self.connect()
        sending, sent = connection.send(request)
        statuses = [self._read_reply() for _ in range(replies)]
        self.log.append(Exchange(label, sending, sent, connection.received_ns,
                                 connection.received_size, statuses[0]))


class HttpClient(Client):
    def request(self, target: str, label: str = "", method: str = "GET", body: bytes = b"",
                headers: str = "") -> None:
        self._is_head = method == "HEAD"
        headers += f"Content-Length: {len(body)}\r\n" if body else ""
        head = f"{method} {target} HTTP/1.1\r\nHost: shop\r\n{headers}\r\n"
        self._exchange(f"{method} {label or target.partition('?')[0]}", head.encode() + body)
        if self._must_close:
            self.log[-1].closed = True
            self.close()

    def _read_reply(self) -> int:
        status = int(self._reader.readline().split()[1])
        headers = http.client.parse_headers(self._reader)
        self._must_close = headers["Connection"] == "close"
        if self._is_head:
            return status
        if headers["Transfer-Encoding"]:
            while size := int(self._reader.readline(), 16):
                self._reader.read(size + 2)
            self._reader.readline()
        else:
            self._reader.read(int(headers["Content-Length"]))
        return status


class RedisClient(Client):
    def pipeline(self, *commands: str) -> None:
        arrays = [f"*{len(words)}\r\n" + "".join(f"${len(word)}\r\n{word}\r\n" for word in words)
                  for words in map(str.split, commands)]
        self._exchange(commands[0].split()[0], "".join(arrays).encode(), len(commands))

    def _read_reply(self) -> None:
        line = self._reader.readline()
        if line.startswith(b"$") and int(line[1:]) >= 0:
            self._reader.read(int(line[1:]) + 2)
        elif line.startswith(b"*"):
            for _ in range(int(line[1:])):
                self._read_reply()


def _message(kind: str, content: bytes = b"") -> bytes:
    return kind.encode() + struct.pack("!I", len(content) + 4) + content


class PostgresClient(Client):
    def connect(self) -> TimedSocket:
        is_new = not self._socket
        connection = super().connect()
        if is_new:
            connection.send(_message("", b"\0\3\0\0user\0postgres\0\0"))
            self._read_reply()
        return connection

    def query(self, statement: str, label: str) -> None:
        self._exchange(label, _message("Q", f"{statement}\0".encode()))

    def prepare(self, name: str, statement: str, label: str) -> None:
        self._exchange(label, _message("P", f"{name}\0{statement}\0\0\0".encode()) + _message("S"))

    def execute(self, name: str, value: str, label: str) -> None:
        bind = f"\0{name}\0".encode() + struct.pack("!HHI", 0, 1, len(value)) + value.encode()
        self._exchange(label, _message("B", bind + bytes(2)) + _message("E", bytes(5))
                       + _message("S"))

    def _read_reply(self) -> None:
        kind = b""
        while kind != b"Z":
            kind, size = struct.unpack("!cI", self._reader.read(5))
            content = self._reader.read(size - 4)
            assert kind != b"E", content
