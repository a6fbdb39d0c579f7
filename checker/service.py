"""The HTTP service that pipelines deliver to. It answers each record as its fate says."""

import json
import socket
import threading
import time
from collections import Counter
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from checker.history import History, Seen
from checker.script import Fate
from harness.process import Process, free_port

HANG_UP = 0
SLOW_SECONDS = 0.3
_ANSWERS = {Fate.FLAKY: [HANG_UP, 500, 200], Fate.REJECTED: [422], Fate.POISON: [500]}


class Service:
    def __init__(self) -> None:
        self.port = free_port()
        self.outage_status: int | None = None
        """While set, the answer to everything."""
        self.is_mended = False
        """Whether it accepts what it used to reject."""
        self.lethal: set[bytes] = set()
        """Values that kill whoever sends them."""
        self.ambushed: set[str] = set()
        """Pipelines whose next replayed letter kills its sender."""
        self.senders: dict[str, Process] = {}
        """By the name that each gives in its requests."""
        self.victims: list[Process] = []
        self._histories: dict[str, History] = {}
        self._tries: Counter[tuple[str, bytes]] = Counter()
        self._lock = threading.Lock()
        self._server: _Server | None = None
        self.start()

    def url_for(self, history: History) -> str:
        """Calls to this URL go into that history."""
        self._histories[f"/{history.contract.name}"] = history
        return f"http://127.0.0.1:{self.port}/{history.contract.name}"

    @property
    def is_up(self) -> bool:
        return self._server is not None and self.outage_status is None

    def start(self) -> None:
        self._server = _Server(self)
        threading.Thread(target=self._server.serve_forever, daemon=True).start()

    def stop(self) -> None:
        """Cuts every connection, and refuses new ones."""
        if server := self._server:
            self._server = None
            server.shutdown()
            server.server_close()
            for connection in list(server.connections):
                with suppress(OSError):
                    connection.shutdown(socket.SHUT_RDWR)

    def answer(self, path: str, sender: str, body: bytes, connection: socket.socket) -> int:
        history, fate = self._histories[path], _fate_of(body)
        history.requests.append(Seen(time.time(), body))
        if status := self.outage_status:
            return status
        if body in self.lethal:
            history.lethal.add(body)
            self._kill(sender)
            return HANG_UP
        if fate is Fate.REJECTED and self.is_mended:
            if history.contract.name in self.ambushed:
                self.ambushed.discard(history.contract.name)
                self._kill(sender)
                return HANG_UP
            history.mended.add(body)
            fate = Fate.SLOW
        if fate is Fate.SLOW:
            time.sleep(SLOW_SECONDS)
            if _is_closed(connection):
                return HANG_UP
        answers = _ANSWERS.get(fate, [200])
        with self._lock:
            status = answers[min(self._tries[path, body], len(answers) - 1)]
            self._tries[path, body] += 1
            if status == 200:
                history.deliveries.append(Seen(time.time(), body))
        return status

    def _kill(self, sender: str) -> None:
        if process := self.senders.pop(sender, None):
            self.victims.append(process)
            process.child.kill()


def _fate_of(body: bytes) -> Fate:
    """What makes no sense is accepted, so that the verdict shows it."""
    try:
        return Fate(json.loads(body)["fate"])
    except (ValueError, KeyError, TypeError):
        return Fate.PLAIN


def _is_closed(connection: socket.socket) -> bool:
    try:
        return connection.recv(1, socket.MSG_PEEK | socket.MSG_DONTWAIT) == b""
    except OSError as error:
        return not isinstance(error, BlockingIOError)


class _Server(ThreadingHTTPServer):
    request_queue_size = 1024

    def __init__(self, service: Service) -> None:
        super().__init__(("127.0.0.1", service.port), _Handler)
        self.service = service
        self.connections: set[socket.socket] = set()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    server: _Server

    def handle(self) -> None:
        self.server.connections.add(self.connection)
        with suppress(ConnectionError):
            super().handle()
        self.server.connections.discard(self.connection)

    def do_POST(self) -> None:
        length = int(self.headers["content-length"])
        body = self.rfile.read(length)
        sender = self.headers["sender"]
        # A sender that is killed can leave half a request.
        status = (
            self.server.service.answer(self.path, sender, body, self.connection) if len(body) == length else HANG_UP
        )
        if status == HANG_UP:
            self.close_connection = True
        else:
            self.wfile.write(b"HTTP/1.1 %d Scripted\r\ncontent-length: 0\r\n\r\n" % status)

    def log_message(self, format: str, *args: object) -> None:
        pass
