"""Scripted models, for tests that are about something else. Any change to a prompt changes their answer."""

import json
import random
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from memtrader import Reply

SMALL_MODEL = "transformers:HuggingFaceTB/SmolLM2-135M-Instruct"


def fill(schema, rng):
    if "enum" in schema:
        return rng.choice(schema["enum"])
    if schema["type"] == "object":
        return {key: fill(part, rng) for key, part in schema["properties"].items()}
    return f"Reason {rng.randrange(1000)}."


def answer(contents, schema):
    rng = random.Random(repr(contents))
    return json.dumps(fill(schema, rng)) if schema else f"Note {rng.randrange(1000)}."


def decision(action="buy", reason="Because.", **indexes):
    layers = {f"{layer}_memory_index": indexes.get(layer, -1) for layer in ("short", "middle", "long", "reflection")}
    return json.dumps({"investment_decision": action, "summary_reason": reason, **layers})


def is_decision(schema):
    return bool(schema) and "investment_decision" in schema["properties"]


class Scripted:
    """`decide` maps a decision request to a reply, or to None for the usual one."""

    def __init__(self, decide=lambda request: None):
        self.decide = decide
        self.requests = []

    def identity(self):
        return {"model": "scripted"}

    def generate(self, requests):
        for request in requests:
            self.requests.append(request)
            reply = self.decide(request) if is_decision(request.schema) else None
            if reply is None:
                reply = answer([message.content for message in request.prompt], request.schema)
            yield reply if isinstance(reply, Reply) else Reply(reply)


class ScriptedScorer(Scripted):
    """It leans heavily to the second label, as small models lean to sell."""

    def score(self, requests):
        for request in requests:
            self.requests.append(request)
            rng = random.Random(repr(request))
            lean = [0 if n == 1 else -6 for n in range(len(request.continuations))]
            yield Reply(log_probabilities=tuple(bias - rng.random() for bias in lean))


class Server:
    """An OpenAI-compatible server on loopback. `intercept` may answer a body with (status, JSON) instead."""

    def __init__(self):
        self.requests = []
        self.headers = []
        self.intercept = lambda body: None
        server = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                server.requests.append(body)
                server.headers.append(self.headers)
                schema = body.get("response_format", {}).get("json_schema", {}).get("schema")
                usual = completion(answer([message["content"] for message in body["messages"]], schema))
                status, reply = server.intercept(body) or usual
                payload = json.dumps(reply).encode()
                self.send_response(status)
                self.send_header("Content-Type", "application/json")
                self.send_header("Content-Length", str(len(payload)))
                self.end_headers()
                self.wfile.write(payload)

            def log_message(self, *_):
                pass

        self._http = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self._http.handle_error = lambda *_: None  # A killed client leaves a broken pipe.
        self.url = f"http://127.0.0.1:{self._http.server_port}/v1"
        self.flags = ["--model", "openai:scripted", "--set", f"llm.base_url={self.url}"]
        threading.Thread(target=self._http.serve_forever, args=(0.01,), daemon=True).start()

    def close(self):
        self._http.shutdown()
        self._http.server_close()


def completion(content, finish_reason="stop"):
    choice = {"index": 0, "finish_reason": finish_reason, "message": {"role": "assistant", "content": content}}
    usage = {"prompt_tokens": 11, "completion_tokens": 7, "total_tokens": 18}
    return 200, {"id": "1", "object": "chat.completion", "model": "scripted", "choices": [choice], "usage": usage}
