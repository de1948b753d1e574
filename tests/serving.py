"""Servers on loopback, for the tests to download from."""

import hashlib
import http.server
import threading
from contextlib import contextmanager
from urllib.parse import unquote


class Handler(http.server.BaseHTTPRequestHandler):
    def reply(self, status, body=b"", headers=(), cut_at=None):
        self.send_response(status)
        for name, value in (dict(headers) | {"Content-Length": len(body)}).items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body[:cut_at])

    def log_message(self, *_):
        pass


@contextmanager
def serving(respond):
    """Yields the address of a server that calls `respond(request)` for each GET and HEAD."""
    handler = type("Responding", (Handler,), {"do_GET": respond, "do_HEAD": respond})
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


class Hub:
    """As much of the Hugging Face Hub as downloading a file takes."""

    def __init__(self):
        self.revisions = {}

    def upload(self, repository, folder, branch="main"):
        files = {path.name: path.read_bytes() for path in folder.iterdir()}
        commit = hashlib.sha1(repr(files).encode()).hexdigest()
        self.revisions |= {(repository, name): (commit, files) for name in (branch, commit)}
        return commit

    def respond(self, request):
        repository, _, rest = unquote(request.path)[1:].partition("/resolve/")
        revision, _, name = rest.partition("/")
        if (repository, revision) not in self.revisions:
            return request.reply(404, headers={"X-Error-Code": "RevisionNotFound"})
        commit, files = self.revisions[repository, revision]
        if name not in files:
            return request.reply(404, headers={"X-Error-Code": "EntryNotFound", "X-Repo-Commit": commit})
        return request.reply(200, files[name], {"X-Repo-Commit": commit, "ETag": hashlib.sha1(files[name]).hexdigest()})
