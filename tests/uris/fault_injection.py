"""Loopback HTTP servers whose responses a test can replace."""

import threading
from contextlib import contextmanager
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit


@contextmanager
def serve_http(respond):
    """Yield a URL. `respond(request)` gives status, headers and body, or None to disconnect."""

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def send_reply(self):
            self.close_connection = True
            self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            if not (response := respond(self)):
                return
            status, headers, body = response
            self.send_response_only(status)
            for header in ({"Content-Length": len(body)} | headers | _CLOSE).items():
                self.send_header(*header)
            self.end_headers()
            if self.command != "HEAD":
                self.wfile.write(body)

        do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = send_reply

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


_CLOSE = {"Connection": "close"}


def forward_request(request, url):
    connection = HTTPConnection(urlsplit(url).netloc)
    try:
        headers = {name: value for name, value in request.headers.items() if name != "Expect"}
        connection.request(request.command, request.path, request.body, headers)
        response = connection.getresponse()
        headers = {name.title(): value for name, value in response.getheaders()}
        return response.status, headers, response.read()
    finally:
        connection.close()


def create_s3_error(status, code):
    return status, {}, f"<Error><Code>{code}</Code><Message>{code}</Message></Error>".encode()
