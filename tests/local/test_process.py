"""The embedded server as a guest in the user's process: imports, threads, signals, exit, fork."""

import signal
import sys

import pytest

CLIENT = """
import http.client, json, threading
def post(served, key=None, **body):
    connection = http.client.HTTPConnection(served.base_url.split("/")[2])
    body["messages"] = [{"role": "user", "content": "Hello"}]
    headers = {"Authorization": f"Bearer {key or served.api_key}", "Origin": "http://a.test"}
    connection.request("POST", "/v1/chat/completions", json.dumps(body), headers)
    return connection
def status(served, key=None):
    return post(served, key, max_tokens=1).getresponse().status
ENDLESS = {"ignore_eos": True, "max_tokens": 8000}
"""


@pytest.mark.parametrize(
    ("fault", "remedy"),
    [
        ("ModuleNotFoundError('No module named xllamacpp')", 'pip install ".[local]"'),
        ("ImportError('libgomp.so.1: cannot open shared object file')", "apt install libgomp1"),
    ],
)
def test_a_missing_library_comes_with_its_install_command(spawn, tmp_path, fault, remedy):
    (tmp_path / "xllamacpp.py").write_text(f"raise {fault}")
    _, err = spawn("serve('smollm2')", PYTHONPATH=str(tmp_path)).communicate()
    assert "LocalModelError" in err.splitlines()[-1]
    assert remedy in err.splitlines()[-1]


def test_importing_loads_nothing_of_the_extra(run):
    out, _ = run("print({'xllamacpp', 'gguf', 'huggingface_hub', 'numpy'} & set(sys.modules))")
    assert out == "set()\n"


@pytest.mark.skipif(sys.platform != "linux", reason="The race shows on a single core.")
def test_a_program_may_exit_as_soon_as_its_model_has_started(model, run):
    code = "os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})\nserve(sys.argv[1])"
    assert [run(code, model) for _ in range(4)] == [("", "")] * 4


def test_threads_share_one_server_that_needs_its_key_and_allows_one_origin(model, run):
    code = """
from concurrent.futures import ThreadPoolExecutor
(served,) = set(ThreadPoolExecutor(4).map(serve, [sys.argv[1]] * 4))
assert served.base_url.startswith("http://127.0.0.1:") and served.api_key not in repr(served)
print(status(served), status(served, "wrong"))
for server in served, serve(sys.argv[1], origin="http://b.test"):
    print(post(server, max_tokens=1).getresponse().getheader("Access-Control-Allow-Origin") or "-")
"""
    assert run(CLIENT + code, model) == ("200 401\n-\nhttp://b.test\n", "")


@pytest.mark.parametrize("stream", [False, True])
def test_a_closed_connection_frees_the_model_and_ctrl_c_exits_in_mid_reply(model, spawn, stream):
    code = f"""
import signal, time
signal.signal(signal.SIGINT, signal.default_int_handler)
served = serve(sys.argv[1])
def busy():
    start, connection = time.process_time(), post(served, stream={stream}, **ENDLESS)
    while time.process_time() < start + 0.3:
        time.sleep(0.05)
    return connection
busy().close()
answer, connection = status(served), busy()
try:
    print(answer, flush=True)
    time.sleep(600)
except KeyboardInterrupt:
    sys.exit(7)
"""
    process = spawn(CLIENT + code, model)
    assert process.stdout.readline() == "200\n"
    process.send_signal(signal.SIGINT)
    assert process.communicate(timeout=30) == ("", "")
    assert process.returncode == 7


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux can fork a threaded process.")
def test_a_forked_child_gets_its_own_server_and_exits(model, run):
    code = """
import signal
parent = serve(sys.argv[1])
status(parent)
if not (child := os.fork()):
    signal.alarm(30)
    own = serve(sys.argv[1])
    print(own != parent, status(own))
    sys.exit(7)
print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), status(parent))
"""
    assert run(CLIENT + code, model)[0] == "True 200\n7 200\n"
