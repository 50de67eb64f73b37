"""A Kubernetes API server on loopback, on which every driver pod has already terminated."""

import base64
import hashlib
import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

WEBSOCKET_GUID = "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self):
        resource = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        resource["metadata"]["uid"] = "1"
        if resource["kind"] == "Pod":
            self.server.pod = resource
        self.send_json(resource)

    do_PATCH = do_POST

    def do_GET(self):
        if key := self.headers["Sec-WebSocket-Key"]:
            digest = hashlib.sha1((key + WEBSOCKET_GUID).encode()).digest()
            self.send_response(101)
            self.send_header("Upgrade", "websocket")
            self.send_header("Connection", "Upgrade")
            self.send_header("Sec-WebSocket-Accept", base64.b64encode(digest).decode())
            self.end_headers()
            self.rfile.read(1)
            self.close_connection = True
            return
        exit_codes = {"spark-kubernetes-driver": self.server.exit_code, "sidecar": 0}
        containers = [
            {"name": name, "image": "image", "state": {"terminated": {"exitCode": code}}}
            for name, code in exit_codes.items()
        ]
        phase = "Failed" if self.server.exit_code else "Succeeded"
        status = {"phase": phase, "containerStatuses": containers}
        self.send_json(self.server.pod | {"status": status})

    def send_json(self, content):
        body = json.dumps(content).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@contextmanager
def serve_kubernetes(exit_code):
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.exit_code = exit_code
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
