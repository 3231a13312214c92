"""What the agent costs apart from its models, beside the last release.

    pip install tomli-w    # The last release needs it.
    python -m benchmarks.overhead [--no-release] TICKERSxDAYS...

A server on loopback answers chats at once, and gives embeddings of 1,536 numbers. Each run has a process and an empty
cache of its own. Its CPU time is counted from the first day to the end of the report, and divided by its ticker-days.
"""

import argparse
import base64
import json
import random
import resource
import subprocess
import sys
import threading
import time
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

DIMENSIONS = 1536


class Instant(BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

    def do_GET(self) -> None:
        self._send({"object": "list", "data": [{"id": "instant", "object": "model"}]})

    def do_POST(self) -> None:
        from benchmarks.instant import filled, prose

        sent = self.rfile.read(int(self.headers["Content-Length"]))
        body, rng = json.loads(sent), random.Random(zlib.crc32(sent))
        usage = {"prompt_tokens": len(sent) // 3, "completion_tokens": 1, "total_tokens": len(sent) // 3 + 1}
        if "input" in body:
            written = (
                (lambda v: base64.b64encode(v).decode())
                if body.get("encoding_format") == "base64"
                else np.ndarray.tolist
            )
            data = [
                {"object": "embedding", "index": n, "embedding": written(vector(text))}
                for n, text in enumerate(body["input"])
            ]
            return self._send({"object": "list", "data": data, "model": body["model"], "usage": usage})
        schema = body.get("response_format", {}).get("json_schema", {}).get("schema")
        message = {"role": "assistant", "content": json.dumps(filled(schema, rng)) if schema else prose(rng)}
        choices = [{"index": 0, "message": message, "finish_reason": "stop"}]
        return self._send(
            {"id": "1", "object": "chat.completion", "model": "instant", "choices": choices, "usage": usage}
        )

    def _send(self, reply: dict) -> None:
        content = json.dumps(reply).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *_: object) -> None:
        pass


def vector(text: str) -> np.ndarray:
    """Add up a random vector for each word, so that texts with the same words are near each other, as real ones are."""
    return np.sum([_of_word(word) for word in text.lower().split() or [""]], axis=0, dtype=np.float32)


@cache
def _of_word(word: str) -> np.ndarray:
    return np.random.default_rng(zlib.crc32(word.encode())).standard_normal(DIMENSIONS, np.float32)


@contextmanager
def instant_server() -> Iterator[str]:
    with ThreadingHTTPServer(("127.0.0.1", 0), Instant) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/v1"
        server.shutdown()


def run(data: str, out: str, url: str) -> None:
    """Run the backtest and its audit with whichever memtrader this process imports, and print what they took."""
    import memtrader

    tickers, marks = sorted(path.stem for path in Path(data, "prices").iterdir()), []
    models = {"llm.model": "openai:instant", "embeddings.model": "openai:instant"}
    settings = models | {"llm.base_url": url, "embeddings.base_url": url}
    memtrader.run_backtest(
        tickers,
        data=data,
        warmup=0,
        out=out,
        settings=settings,
        progress=lambda progress: marks.append((time.process_time(), progress.total)),
    )
    ended, peak, (began, days) = time.process_time(), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, marks[0]
    assert memtrader.audit_run(out).passed
    count, kept = days * len(tickers), sum(path.stat().st_size for path in Path(out).rglob("*"))
    each = [1000 * (ended - began) / count, 1000 * (time.process_time() - ended) / count, kept / 1000 / count]
    print(" | ".join(f"{figure:.0f}" for figure in (*each, peak / 1000)))


def main() -> None:
    from benchmarks.release import trees
    from benchmarks.workload import write_market

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sizes", nargs="+", metavar="TICKERSxDAYS")
    parser.add_argument("--no-release", action="store_true")
    given = parser.parse_args()
    print("| code | tickers | days | run, ms | audit, ms | kept, kB | peak, MB |\n" + "|---" * 7 + "|")
    for tickers, days in (map(int, size.split("x")) for size in given.sizes):
        with TemporaryDirectory() as folder, trees(not given.no_release) as environments, instant_server() as url:
            data = write_market(Path(folder, "data"), tickers, days)
            for code, environment in environments.items():
                command = [sys.executable, __file__, "--job", data, Path(folder, code), url]
                own = environment | {"MEMTRADER_CACHE_DIR": str(Path(folder, f"{code}-cache"))}
                printed = subprocess.run(command, env=own, check=True, stdout=subprocess.PIPE, text=True).stdout
                print(f"| {code} | {tickers} | {days} | {printed.strip()} |", flush=True)


if __name__ == "__main__":
    run(*sys.argv[2:]) if sys.argv[1] == "--job" else main()
