"""Twenty days through a real llama-server and a real Ollama. Opt-in: docs/contributing.md says how to run them."""

import json
import os
import shutil
import socket
import subprocess
import time
import urllib.request
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

from memtrader import open_run

EXAMPLES = Path(__file__).parents[1] / "examples"
GGUF = Path(os.environ.get("MEMTRADER_TEST_GGUF", "")).resolve()
# Another ticker, dataset and start may be given, as: NFLX --data /path/to/dataset --start 2025-04-01 --end 2025-04-29
WINDOW = os.environ.get("MEMTRADER_TEST_WINDOW", "").split()

pytestmark = pytest.mark.skipif("MEMTRADER_TEST_GGUF" not in os.environ, reason="set MEMTRADER_TEST_GGUF to run")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextmanager
def serving(command, ready_at, env=None):
    if not shutil.which(command[0]):
        pytest.skip(f"{command[0]} is not on the PATH")
    process = subprocess.Popen(command, env=env, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    try:
        for _ in range(600):
            assert process.poll() is None, f"{command[0]} did not start"
            with suppress(OSError), urllib.request.urlopen(ready_at, timeout=5):
                break
            time.sleep(0.2)
        yield
    finally:
        process.terminate()  # So that Ollama ends its own child process.
        process.wait()


@pytest.fixture
def llama_cpp():
    address = f"http://127.0.0.1:{(port := free_port())}"
    advised = (EXAMPLES / "llama-cpp.toml").read_text().splitlines()[0].partition("model.gguf")[2].split()
    command = ["llama-server", "--model", GGUF, "--port", str(port), *advised]
    with serving(command, f"{address}/health"):
        yield "llama-cpp.toml", f"llamacpp:{GGUF.name}", f"{address}/v1"


@pytest.fixture
def ollama(tmp_path):
    host = f"127.0.0.1:{free_port()}"
    env = os.environ | {"OLLAMA_HOST": host, "OLLAMA_NO_CLOUD": "1", "HOME": str(tmp_path)}
    with serving(["ollama", "serve"], f"http://{host}", env):
        Path("Modelfile").write_text(f"FROM {GGUF}\n")
        subprocess.run(["ollama", "create", "tested"], env=env, check=True, capture_output=True)
        yield "ollama.toml", "ollama:tested", f"http://{host}"


@pytest.mark.parametrize("mode", ["generate", "calibrated"])
@pytest.mark.parametrize("real_server", ["llama_cpp", "ollama"])
def test_twenty_days_need_only_another_config(request, cli, market, real_server, mode):
    example, model, address = request.getfixturevalue(real_server)
    config = ["--config", EXAMPLES / example, "--model", model, "--set", f"llm.base_url={address}"]
    config += ["--set", f"agent.mode={mode}", "--json"]
    checked = json.loads(cli("models", "check", *config).out)["models"][0]
    assert [checked[name] for name in ("obeys_schemas", "gives_probabilities", "reads_whole_prompt")] == [True] * 3
    backtest = ["backtest", *(WINDOW or ["VELQ", "--data", market, "--end", "2024-01-30"]), "--warmup", 0, *config]
    ran = cli(*backtest, "--out", "run")
    summary = json.loads(ran.out)
    assert (ran.status, summary["days"], summary["decisions"]["failed"]) == (0, 20, 0)
    assert [warning for warning in summary["warnings"] if "server" in warning] == []
    assert cli(*backtest, "--out", "replay", "--set", "llm.offline=true").status == 0
    assert open_run("replay").decisions() == open_run("run").decisions()
