"""Stand-ins for a language model: a function, and an HTTP endpoint."""

import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Parrot:
    """Takes every message that is no question for a fact, and adds each unless `decide` says otherwise."""

    name = "parrot-7b"

    def __init__(self, decide=None, before=None):
        self.decide = decide or {}
        self.before = before
        self.asked = []

    def __call__(self, messages):
        question = messages[-1]["content"]
        self.asked.append(question)
        if self.before:
            self.before(len(self.asked))
        quotes = [json.loads(line[line.index(': "') + 2 :]) for line in question.splitlines() if ': "' in line]
        if question.startswith("Fact"):
            facts = re.findall(r'^Fact (\d+): "(.*)"$', question, re.MULTILINE)
            decided = [{"fact": int(n), "action": self.decide.get(text, "add"), "record": 1} for n, text in facts]
            return json.dumps({"decisions": decided})
        if question.startswith("Message"):
            facts = [{"text": text[:200], "sources": [n]} for n, text in enumerate(quotes, 1) if text[-1] != "?"]
            return json.dumps({"facts": facts})
        return " ".join(quotes)[-1000:]


def saying(*answers):
    left = list(answers)

    def model(messages):
        answer = left.pop(0) if len(left) > 1 else left[0]
        return answer if isinstance(answer, str) else json.dumps(answer)

    return model


def never(messages):
    raise AssertionError("the model was called")


class Endpoint(ThreadingHTTPServer):
    """Plays `script`, a list of (status, headers, body) or "hang", and then answers as a Parrot."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.script, self.requests, self.released = [], [], threading.Event()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        self.server.requests.append((self.path, self.headers["authorization"], request))
        step = self.server.script.pop(0) if self.server.script else None
        if step == "hang":
            self.server.released.wait()
            return
        status, headers, body = step or (
            200,
            {},
            {"choices": [{"message": {"content": Parrot()(request["messages"])}, "finish_reason": "stop"}]},
        )
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *arguments):
        pass
