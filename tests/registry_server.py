"""The few routes of a Confluent schema registry that serializers and Towpath use. It checks no compatibility."""

import base64
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit


class RegistryServer:
    """`with RegistryServer() as server:` serves `server.url`. After `stop()`, `start()` keeps the port and schemas."""

    def __init__(self, credentials=None):
        self.credentials = credentials  # "user:password"
        self.fail_with = None  # an HTTP status for every reply
        self.deleted = set()  # soft-deleted subjects
        self.requests = []
        self._schemas = []
        self._subjects = {}
        self._lock = threading.Lock()
        self._port = 0
        self._http = None

    @property
    def url(self):
        return f"http://127.0.0.1:{self._port}"

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()

    def start(self):
        self._http = ThreadingHTTPServer(("127.0.0.1", self._port), _Handler)
        self._http.registry = self
        self._port = self._http.server_port
        threading.Thread(target=self._http.serve_forever, args=(0.01,), daemon=True).start()

    def stop(self):
        if self._http:
            self._http.shutdown()
            self._http.server_close()
            self._http = None

    def answer(self, method, target, authorization, body):
        url = urlsplit(target)
        self.requests.append(f"{method} {url.path}")
        if self.fail_with:
            return _error(self.fail_with, "failing as told")
        if self.credentials and authorization != f"Basic {base64.b64encode(self.credentials.encode()).decode()}":
            return _error(401, "Unauthorized")
        with_deleted = parse_qs(url.query).get("deleted", [""])[0].lower() == "true"
        with self._lock:
            return self._route(method, [unquote(part) for part in url.path.split("/")[1:]], with_deleted, body)

    def _route(self, method, path, with_deleted, body):
        schema = {key: body[key] for key in ("schema", "schemaType", "references") if body.get(key)}
        if schema.get("schemaType") == "AVRO":
            del schema["schemaType"]
        match method, path:
            case "GET", ["schemas", "ids", id]:
                known = 0 < int(id) <= len(self._schemas)
                return (200, self._schemas[int(id) - 1]) if known else _error(40403, "Schema not found")
            case "GET", ["subjects"]:
                return 200, list(self._subjects)
            case "POST", ["subjects", subject, "versions"]:
                if schema not in self._schemas:
                    self._schemas.append(schema)
                versions = self._subjects.setdefault(subject, [])
                if schema not in versions:
                    versions.append(schema)
                return 200, {"id": self._schemas.index(schema) + 1}
            case _, ["subjects", subject, *_] if subject not in self._subjects or (
                subject in self.deleted and not with_deleted
            ):
                return _error(40401, "Subject not found")
            case "POST", ["subjects", subject]:
                versions = self._subjects[subject]
                return self._version(subject, versions.index(schema) + 1 if schema in versions else 0, 40403)
            case "GET", ["subjects", subject, "versions", version]:
                newest = version in ("latest", "-1")
                return self._version(subject, len(self._subjects[subject]) if newest else int(version), 40402)
        return _error(404, "HTTP 404 Not Found")

    def _version(self, subject, version, code_if_missing):
        if not 0 < version <= len(self._subjects[subject]):
            return _error(code_if_missing, "Not found")
        schema = self._subjects[subject][version - 1]
        return 200, {"subject": subject, "version": version, "id": self._schemas.index(schema) + 1, **schema}


def _error(code, message):
    return int(str(code)[:3]), {"error_code": code, "message": message}


class _Handler(BaseHTTPRequestHandler):
    """HTTP/1.0, so that no kept-alive connection outlives `stop`."""

    def do_GET(self):
        body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "{}")
        status, reply = self.server.registry.answer(self.command, self.path, self.headers["Authorization"], body)
        data = json.dumps(reply).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/vnd.schemaregistry.v1+json")
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    do_POST = do_GET

    def log_message(self, *_):
        pass
