"""A local server that answers as huggingface.co does, and can break off or corrupt a download."""

import hashlib
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class _Handler(BaseHTTPRequestHandler):
    def _answer(self):
        self.server.asked.append(self.path)
        content = self.server.files.get(re.sub(r"/resolve/\w+|\?.*", "", self.path).lstrip("/"))
        if content is None:
            self.send_error(404)
            return b""
        start = int(self.headers.get("Range", "bytes=0-")[6:-1])
        if start >= len(content) > 0:
            self.send_error(416)
            return b""
        self.send_response(206 if start else 200)
        self.send_header("X-Repo-Commit", "0" * 40)
        self.send_header("ETag", f'"{hashlib.sha256(content).hexdigest()}"')
        for name, value in ({"Content-Length": len(content) - start} | self.server.headers).items():
            if value is not None:
                self.send_header(name, str(value))
        self.end_headers()
        return content[start:]

    def do_HEAD(self):
        self._answer()

    def do_GET(self):
        content = self.server.in_transit(self._answer())
        self.server.bytes_sent += len(content)
        self.wfile.write(content)

    def log_message(self, *_):
        pass


class Hub(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.address = f"http://127.0.0.1:{self.server_port}"
        self.files, self.bytes_sent, self.in_transit = {}, 0, bytes
        self.asked, self.headers = [], {}
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def publish(self, folder):
        for path in filter(lambda path: path.is_file(), folder.rglob("*")):
            self.files[f"MONAI/{path.relative_to(folder.parent).as_posix()}"] = path.read_bytes()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()
