"""A fake of the Hugging Face Hub's endpoints for model metadata and file downloads."""

import hashlib
import re
from urllib.parse import unquote

from tests.fakes.server import FakeServer, HttpExchange

_METADATA_ROUTE = re.compile(r"/api/models/([^/]+/[^/]+)(?:/revision/(.+))?")
_FILE_ROUTE = re.compile(r"/([^/]+/[^/]+)/resolve/([^/]+)/(.+)")


class _HubExchange(HttpExchange):
    """The client reads a file's commit and ETag with a HEAD request."""

    do_HEAD = HttpExchange.dispatch

    def send(self, status, data, content_type, headers=None):
        headers = {"Content-Length": str(len(data)), **(headers or {})}
        super().send(status, b"" if self.command == "HEAD" else data, content_type, headers)


class FakeHub(FakeServer):
    def __init__(self):
        super().__init__()
        self._server.RequestHandlerClass = _HubExchange
        self.routes = []  # of all requests
        self._revisions = {}  # by repository; each maps a revision to its commit and files

    def commit_files(self, repository, files):
        """Make `files`, a mapping of names to bytes, the main branch. Return the commit."""
        commit = hashlib.sha1(repr(files).encode()).hexdigest()
        revisions = self._revisions.setdefault(repository, {})
        revisions["main"] = revisions[commit] = commit, dict(files)
        return commit

    def handle(self, exchange):
        self.routes.append(route := unquote(exchange.route))
        match = _METADATA_ROUTE.fullmatch(route) or _FILE_ROUTE.fullmatch(route)
        if not match or match[1] not in self._revisions:
            return _send_error(exchange, "RepoNotFound")
        if not (revision := self._revisions[match[1]].get(match[2] or "main")):
            return _send_error(exchange, "RevisionNotFound")
        commit, files = revision
        if match.re is _METADATA_ROUTE:
            siblings = [{"rfilename": name} for name in files]
            return exchange.send_json({"id": match[1], "sha": commit, "siblings": siblings})
        if match[3] not in files:
            return _send_error(exchange, "EntryNotFound")
        content = files[match[3]]
        headers = {"X-Repo-Commit": commit, "ETag": f'"{hashlib.sha256(content).hexdigest()}"'}
        return exchange.send(200, content, "application/octet-stream", headers)


def _send_error(exchange, code):
    exchange.send_json({"error": code}, 404, {"X-Error-Code": code})
