"""Downloads by the real Hub client, from a stand-in for the Hub on loopback."""

import json
import signal
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from clientagent.errors import LocalModelError
from clientagent.hosts.native.local.names import choose, parse

pytestmark = pytest.mark.usefixtures("model")

# As the agent does it: in a daemon thread.
SERVE = """
import signal, threading
signal.signal(signal.SIGINT, signal.default_int_handler)
thread = threading.Thread(target=lambda: print(serve(sys.argv[1]).base_url), daemon=True)
thread.start()
thread.join()
"""


class Hub(BaseHTTPRequestHandler):
    def do_GET(self):
        hub = self.server
        hub.paths.append(self.path)
        if self.path.startswith("/api/models/"):
            listing = [{"rfilename": name} for name in ("README.md", "m-Q8_0.gguf")]
            body = json.dumps({"id": "Owner/Repo", "sha": "a" * 40, "siblings": listing}).encode()
        else:
            body = hub.model.read_bytes() if self.path.endswith(".gguf") else b"{}"
        self.send_response(hub.status)
        self.send_header("X-Error-Code", hub.code)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        try:
            self.wfile.write(body[:-1])
            if self.path.endswith(".gguf"):
                hub.nearly_sent.set()
                hub.may_finish.wait()
            self.wfile.write(body[-1:])
        except ConnectionError:
            pass

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(model):
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as hub:
        hub.model, hub.paths, hub.status, hub.code = model, [], 200, ""
        hub.nearly_sent, hub.may_finish = threading.Event(), threading.Event()
        hub.url = f"http://127.0.0.1:{hub.server_port}"
        threading.Thread(target=hub.serve_forever, args=(0.01,)).start()
        yield hub
        hub.may_finish.set()
        hub.shutdown()


def stored(home):
    return [str(path.relative_to(home / "cache")) for path in home.glob("cache/**/*.gguf")]


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_download_is_neither_used_nor_kept(hub, spawn, run, tmp_path, stop):
    process = spawn(SERVE, "owner/repo", HF_ENDPOINT=hub.url)
    assert hub.nearly_sent.wait(60)
    process.send_signal(stop)
    assert process.wait(30) == -stop
    assert len(stored(tmp_path)) == (stop == signal.SIGKILL)
    hub.may_finish.set()
    assert run(SERVE, "owner/repo", HF_ENDPOINT=hub.url)[0].endswith("/v1\n")
    assert stored(tmp_path) == ["models/owner--repo--main/m-Q8_0.gguf"]


def test_two_processes_download_once_and_a_third_makes_no_request(hub, spawn, run):
    first = spawn(SERVE, "owner/repo", HF_ENDPOINT=hub.url)
    assert hub.nearly_sent.wait(60)
    second = spawn(SERVE, "Owner/Repo", HF_ENDPOINT=hub.url)
    assert "Waiting" in second.stderr.readline()
    requests = list(hub.paths)
    hub.may_finish.set()
    assert first.communicate()[0].endswith("/v1\n")
    assert second.communicate()[0].endswith("/v1\n")
    assert run(SERVE, "OWNER/REPO", HF_ENDPOINT=hub.url)[1] == ""
    assert hub.paths == requests


@pytest.mark.parametrize(
    ("status", "code", "cause"),
    [(401, "GatedRepo", "is gated"), (404, "RepoNotFound", "no public"), (403, "", "answered 403")],
)
def test_a_refusal_by_the_hub_is_explained(hub, run, status, code, cause):
    hub.status, hub.code = status, code
    last_line = run(SERVE, "owner/repo", HF_ENDPOINT=hub.url)[1].splitlines()[-1]
    assert "LocalModelError" in last_line
    assert cause in last_line


def test_no_network_is_explained(run):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        _, err = run(SERVE, "smollm2", HF_ENDPOINT=f"http://127.0.0.1:{deaf.getsockname()[1]}")
    assert "needs the network" in err.splitlines()[-1]


def test_a_disk_that_takes_no_more_is_explained_and_left_clean(hub, run, tmp_path):
    limit = "import resource\nresource.setrlimit(resource.RLIMIT_FSIZE, (2**20, 2**20))"
    _, err = run(limit + SERVE, "owner/repo", HF_ENDPOINT=hub.url)
    assert "File too large. Make room" in err.splitlines()[-1]
    assert stored(tmp_path) == []


SPLIT = ["Q6_K/m-Q6_K-00001-of-00002.gguf", "Q6_K/m-Q6_K-00002-of-00002.gguf"]
LISTING = ["mmproj-F16.gguf", "m-BF16.gguf", "mymodel.f16.gguf", "m-Q4_K_M.gguf", *SPLIT]


@pytest.mark.parametrize(
    ("name", "listing", "expected"),
    [
        ("o/r", LISTING, ["m-Q4_K_M.gguf"]),
        ("o/r:F16", LISTING, ["mymodel.f16.gguf"]),
        ("o/r:q6_k", LISTING, SPLIT),
        ("o/r:m-Q6_K-00002-of-00002.gguf", LISTING, SPLIT),
        (" o/r:M-bf16.gguf ", LISTING, ["m-BF16.gguf"]),
        ("o/r", ["only.gguf", "mmproj-Q8_0.gguf", "imatrix.gguf"], ["only.gguf"]),
        ("qwen3", ["Qwen3-0.6B-Q8_0.gguf"], ["Qwen3-0.6B-Q8_0.gguf"]),
    ],
)
def test_a_name_picks_the_files_of_one_model(name, listing, expected):
    assert choose(parse(name), listing) == expected


@pytest.mark.parametrize(
    ("name", "listing", "cause"),
    [("o/r:Q4_K", LISTING, "no q4_k.*m-Q4_K_M.gguf"), ("o/r", ["model.safetensors"], "no GGUF")],
)
def test_a_name_that_fits_no_file_is_explained(name, listing, cause):
    with pytest.raises(LocalModelError, match=cause):
        choose(parse(name), listing)


def test_a_converted_model_also_answers_to_its_repository():
    assert parse("HuggingFaceTB/SmolLM2-135M-Instruct") == parse("smollm2-135m")
