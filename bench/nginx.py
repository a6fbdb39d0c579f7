"""The service that HTTP jobs deliver to."""

import http.client
from collections import Counter
from pathlib import Path

from bench import measure
from bench.frame import Bench
from harness.process import free_port

CONFIG = """
load_module /usr/lib/nginx/modules/ngx_http_echo_module.so;
daemon off; master_process off; pid {log}.pid; error_log stderr;
events {{ worker_connections 1000; }}
http {{
  client_body_temp_path body; proxy_temp_path proxy; fastcgi_temp_path fastcgi; uwsgi_temp_path uwsgi; scgi_temp_path scgi;
  keepalive_requests 100000000;
  log_format brief '$request_method $request_uri $content_length';
  server {{
    listen 127.0.0.1:{port} backlog=1024;
    access_log off;
    location = /status {{ stub_status; }}
    location /shipments/ {{ access_log {log} brief buffer=256k; {answer} }}
  }}
}}
"""


class Nginx:
    def __init__(self, bench: Bench, delay_seconds: float) -> None:
        port, config = free_port(), bench.path(".conf")
        self._log: Path = bench.path(".log")
        answer = f"echo_read_request_body; echo_sleep {delay_seconds}; echo ok;" if delay_seconds else "return 204;"
        config.write_text(CONFIG.format(port=port, log=self._log, answer=answer))
        self._process = bench.start(["nginx", "-p", f"{bench.folder}/", "-c", config])
        self._process.wait_for_port(port)
        self._status, self._asked = http.client.HTTPConnection("127.0.0.1", port), 0
        self.url = f"http://127.0.0.1:{port}/shipments"

    def answered(self) -> int:
        """How many requests have had their answer, apart from ours."""
        self._status.request("GET", "/status")
        words = self._status.getresponse().read().split()
        self._asked += 1
        begun, reading, writing = int(words[9]), int(words[11]), int(words[13])
        return begun - self._asked - reading - (writing - 1)

    def stop(self) -> Counter[str]:
        """Returns how often it saw each `METHOD PATH LENGTH`."""
        self._status.close()
        measure.stop_cleanly(self._process)
        return Counter(self._log.read_text().splitlines())
