"""Hugging Face on loopback: its API, its file addresses, and a content server on a second port."""

import hashlib
import json
import re
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, quote, unquote, urlsplit

LFS_SUFFIXES = re.compile(r"\.(mp4|jpg|npz|npy|pt|pth|ckpt|safetensors)$|_part_")
TOKEN = "hf_loopback"
UNPAID = "You have used up your monthly downloads"


@dataclass
class Seen:
    method: str
    path: str
    headers: dict
    status: int = 0
    sent: int = 0


class Hub:
    def __init__(self):
        self.repositories, self.gated, self.pages = {}, set(), {}
        self.seen, self.faults = [], []
        self.page_size, self.honours_range = 7, True
        self.uses_xet = False
        self.lock = threading.Lock()
        self._servers = [ThreadingHTTPServer(("127.0.0.1", 0), Handler) for _ in range(2)]
        for server in self._servers:
            server.hub = self
            server.handle_error = lambda *_: None
            server.socket.listen(64)
            threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        self.url, self.content_url = (f"http://127.0.0.1:{server.server_port}" for server in self._servers)

    def close(self):
        for server in self._servers:
            server.shutdown()
            server.server_close()

    def publish(self, name, files, kind="model"):
        """A commit. Files that are only named hold their own name."""
        files = files if isinstance(files, dict) else {path: f"{name}/{path}".encode() for path in files}
        digests = {path: hashlib.sha256(content).hexdigest() for path, content in files.items()}
        commit = hashlib.sha1(repr(digests).encode()).hexdigest()
        self.repositories[kind, name] = (commit, files, digests)

    def fail(self, pattern, fault, times=1):
        """Answer requests like `GET /path` with a status, with "drop" (half the body), or with "garble"."""
        self.faults.append([re.compile(pattern), fault, times])

    def fetched(self):
        """The answers that carried a file's bytes."""
        return [seen for seen in self.seen if seen.method == "GET" and "/content/" in seen.path and seen.status < 300]


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def do_GET(self):
        hub = self.hub = self.server.hub
        address = urlsplit(self.path)
        path, self.query = unquote(address.path), parse_qs(address.query)
        self.seen = Seen(self.command, unquote(self.path), {key.lower(): value for key, value in self.headers.items()})
        self.fault = None
        with hub.lock:
            hub.seen.append(self.seen)
            for fault in hub.faults:
                if fault[2] and fault[0].search(f"{self.command} {self.seen.path}"):
                    self.fault, fault[2] = fault[1], fault[2] - 1
                    break
        if self.fault == 429:
            self.answer(
                429, b"{}", {"RateLimit": '"api";r=0;t=2', "RateLimit-Policy": '"fixed window";"api";q=500;w=300'}
            )
        elif self.fault == 402:
            self.answer(402, json.dumps({"error": UNPAID}).encode(), {"X-Error-Message": UNPAID})
        elif isinstance(self.fault, int):
            self.answer(self.fault)
        elif hub.uses_xet and path.startswith("/xet/"):
            self.xet(*path.split("/")[2:])
        elif path in hub.pages:
            self.answer(200, hub.pages[path])
        elif found := re.fullmatch(
            r"/api/(model|dataset)s/([^/]+/[^/]+)(?:/(tree|auth-check|revision)(?:/(\w+))?)?", path
        ):
            self.repository(*found.groups())
        elif found := re.fullmatch(r"/(?:(dataset)s/)?([^/]+/[^/]+)/(resolve)/(\w+)/(.+)", path):
            self.repository(found[1] or "model", *found.groups()[1:])
        elif found := re.fullmatch(r"/content/(\w+)/([^/]+/[^/]+)/(.+)", path):
            self.content(*found.groups())
        else:
            self.answer(404)

    do_HEAD = do_GET

    def repository(self, kind, name, action, revision, path=None):
        token = self.headers.get("Authorization", "").removeprefix("Bearer ")
        if token not in ("", TOKEN):
            return self.answer(401, headers={"X-Error-Message": "Invalid credentials in Authorization header"})
        if (kind, name) not in self.hub.repositories:
            return self.answer(404 if token else 401, headers={"X-Error-Code": "RepoNotFound"})
        commit, files, digests = self.hub.repositories[kind, name]
        if revision not in (None, "main", commit):
            return self.answer(404, headers={"X-Error-Code": "RevisionNotFound"})
        if name in self.hub.gated and not token and action in ("resolve", "auth-check"):
            return self.answer(401, headers={"X-Error-Code": "GatedRepo"})
        if action == "tree":
            return self.tree(files, digests)
        if action != "resolve":
            info = {"id": name, "sha": commit, "gated": "manual" if name in self.hub.gated else False}
            return self.answer(200, json.dumps(info).encode())
        if path not in files:
            return self.answer(404, headers={"X-Error-Code": "EntryNotFound", "X-Repo-Commit": commit})
        headers = {"X-Repo-Commit": commit, "Location": quote(f"/content/{kind}/{name}/{path}")}
        if not LFS_SUFFIXES.search(path):
            return self.answer(307, headers=headers)
        linked = {"X-Linked-Etag": f'"{digests[path]}"', "X-Linked-Size": len(files[path])}
        if self.hub.uses_xet:
            linked |= {"X-Xet-Hash": digests[path], "X-Xet-Refresh-Route": f"{self.hub.url}/xet/token"}
        return self.answer(302, headers=headers | linked | {"Location": self.hub.content_url + headers["Location"]})

    def xet(self, *parts):
        """Its token, and each file as one uncompressed chunk."""
        address = f"{self.hub.url}/xet"
        if parts == ("token",):
            expiry = int(time.time()) + 3600
            body = json.dumps({"casUrl": address, "accessToken": "xet", "exp": expiry}).encode()
            return self.answer(
                200, body, {"X-Xet-Cas-Url": address, "X-Xet-Access-Token": "xet", "X-Xet-Token-Expiration": expiry}
            )
        published = self.hub.repositories.values()
        known = {digests[path]: files[path] for _, files, digests in published for path in files}
        if parts[0] not in ("v1", "chunk") or (digest := parts[-1]) not in known:
            return self.answer(404)
        size, one = len(known[digest]), {"start": 0, "end": 1}
        if parts[0] == "chunk":
            return self.answer(206, 2 * (b"\0" + size.to_bytes(3, "little")) + known[digest])
        if not self.headers.get("Range", "bytes=0-").startswith("bytes=0-"):
            return self.answer(416)
        fetch = {"range": one, "url": f"{address}/chunk/{digest}", "url_range": {"start": 0, "end": size + 7}}
        terms = [{"hash": digest, "unpacked_length": size, "range": one}]
        recipe = {"offset_into_first_range": 0, "terms": terms, "fetch_info": {digest: [fetch]}}
        self.answer(200, json.dumps(recipe).encode())

    def tree(self, files, digests):
        folders = {path[: found.start()] for path in files for found in re.finditer("(?<=.)/", path)}
        entries = [{"type": "directory", "path": path, "oid": "0" * 40, "size": 0} for path in sorted(folders)]
        entries += [
            {"type": "file", "path": path, "oid": digests[path][:40], "size": len(files[path])} for path in files
        ]
        if self.query.get("recursive", [""])[0].lower() != "true":
            entries = [entry for entry in entries if "/" not in entry["path"]]
        start = int(self.query.get("cursor", [0])[0])
        stop = start + self.hub.page_size
        following = f'<{self.hub.url}{urlsplit(self.path).path}?recursive=true&cursor={stop}>; rel="next"'
        self.answer(200, json.dumps(entries[start:stop]).encode(), {"Link": following} if stop < len(entries) else {})

    def content(self, kind, name, path):
        commit, files, digests = self.hub.repositories[kind, name]
        body, headers = files[path], {"ETag": f'"{digests[path][:40]}"', "X-Repo-Commit": commit}
        asked = re.fullmatch(r"bytes=(\d+)-(\d*)", self.headers.get("Range", ""))
        if not (asked and self.hub.honours_range):
            return self.answer(200, body, headers)
        first, last = int(asked[1]), min(int(asked[2] or len(body)), len(body) - 1)
        if first > last:
            return self.answer(416)
        self.answer(206, body[first : last + 1], headers | {"Content-Range": f"bytes {first}-{last}/{len(body)}"})

    def answer(self, status, body=b"", headers=None):
        self.seen.status = status
        self.send_response(status)
        for key, value in ((headers or {}) | {"Content-Length": len(body)}).items():
            self.send_header(key, str(value))
        self.end_headers()
        if self.command == "HEAD":
            return
        middle = len(body) // 2
        if self.fault == "drop":
            body, self.close_connection = body[:middle], True
        elif self.fault == "garble":
            body = body[:middle] + bytes([body[middle] ^ 1]) + body[middle + 1 :]
        with suppress(ConnectionError):
            for start in range(0, len(body), 2**16):
                block = body[start : start + 2**16]
                self.seen.sent += len(block)
                self.wfile.write(block)
