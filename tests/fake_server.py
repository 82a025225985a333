"""An OpenAI-compatible server on loopback, whose replies a test decides."""

import json
import re
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread


def diligent(request):
    """Answers guided questions rightly, from the last message alone."""
    question = request["messages"][-1]["content"]
    if changes := re.findall(r"(\w): .* change (-?\d+)", question):
        return json.dumps({name: int(change) for name, change in changes})
    if gap := re.search(r"gap (-?\d+)", question):
        return json.dumps({"constant": int(gap[1])})
    if terms := re.match(r"Sequence: (\d+), (\d+)", question):
        return json.dumps({"ratio": int(terms[2]) // int(terms[1])})
    divisions = re.findall(r"(\w) = (\d+) // (\d+)", question)
    return json.dumps({name: int(top) // int(bottom) for name, top, bottom in divisions})


def completion(content, finish_reason="stop", **fields):
    choice = {"message": {"content": content} | fields, "finish_reason": finish_reason}
    usage = {"prompt_tokens": 11, "completion_tokens": 7}
    return 200, json.dumps({"choices": [choice], "usage": usage})


class FakeServer(ThreadingHTTPServer):
    """`answer` gives the reply's text, or a status, a raw body and any headers; None hangs up."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.requests = []
        self.answer = diligent
        self.models = ["scripted"]

    def script(self, *replies, busy_seconds=0):
        """A meter of the machine's CPU time moves only every 10 ms, so it needs a busy server."""

        def answer(_):
            end = time.thread_time() + busy_seconds
            while time.thread_time() < end:
                pass
            return replies[min(len(self.requests), len(replies)) - 1]

        self.answer = answer

    def handle_error(self, *_):
        """A client that hangs up is part of some tests."""

    def __enter__(self):
        Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append(request | {"path": self.path, "headers": dict(self.headers)})
        answer = self.server.answer(request)
        if answer is not None:
            self._send(*(completion(answer) if isinstance(answer, str) else answer))

    def do_GET(self):
        self._send(200, json.dumps({"data": [{"id": name} for name in self.server.models]}))

    def _send(self, status, body, headers=None):
        self.send_response(status)
        for name, value in (headers or {}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *_):
        pass
