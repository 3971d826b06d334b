"""Running the clients in turn. The best round counts, since other work only ever adds to one."""

import json
import os
import pty
import subprocess
import sys
import termios
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from bench import workload
from bench.jobs import CHAT, CLIENTS, JOBS

PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}


@contextmanager
def provider():
    with subprocess.Popen([sys.executable, "-m", "bench.provider"], **PIPES) as process:
        try:
            yield f"http://127.0.0.1:{int(process.stdout.readline())}"
        finally:
            process.kill()


def interleaved(names, rounds, measure):
    runs = [{name: measure(name) for name in names} for _ in range(rounds)]
    return {name: min(run[name] for run in runs) for name in names}


def _worker(name, url, *more, **options):
    module, variables = CLIENTS[name]
    command = [sys.executable, "-m", "bench.worker", module, url, *more]
    return subprocess.Popen(command, env=os.environ | variables, **options)


def _spent(process):
    """The CPU seconds and the peak bytes of a whole process."""
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, f"{process.args} failed"
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss * (
        1 if sys.platform == "darwin" else 1024
    )


def starts(url, rounds, wanted):
    labels = ("process start to first answer", "memory after one answer")
    if any(map(wanted, labels)):
        names = ("clientagent", "floor", *CHAT)
        runs = [{n: _spent(_worker(n, url, "once")) for n in names} for _ in range(rounds)]
        for index, label in enumerate(labels):
            yield label, {name: min(run[name][index] for run in runs) for name in names}


def _race(url, number, rounds):
    """One job, with a new process for each client."""
    names = ("clientagent", "floor", *JOBS[number].peers)
    with ExitStack() as stack:
        workers = {name: stack.enter_context(_worker(name, url, **PIPES)) for name in names}
        for worker in workers.values():
            worker.stdout.readline()  # None is timed while another starts.

        def measure(name):
            print(number, file=workers[name].stdin, flush=True)
            line = workers[name].stdout.readline()
            assert line, f"{name} failed"
            return float(line)

        return interleaved(names, rounds, measure)


def calls(url, rounds, wanted):
    for number, job in enumerate(JOBS):
        if wanted(job.label):
            # A paced round is long, and so evens out more by itself.
            yield job.label, _race(url, number, rounds // 3 + 1 if job.reply == "paced" else rounds)


def commands(url, rounds, wanted):
    """Our command against `llm`, which prints a reply as it is and renders no Markdown."""
    home, programs = Path(os.environ["CLIENTAGENT_HOME"]), Path(sys.executable).parent
    variables = os.environ | {"LLM_USER_PATH": str(home), "TERM": "xterm-256color"}
    kinds = ("plain", "long")
    models = [{"model_id": k, "model_name": "m", "api_base": f"{url}/{k}/v1"} for k in kinds]
    (home / "extra-openai-models.yaml").write_text(json.dumps(models))
    for kind in kinds:
        options = ["--provider", "bench", "--model", "m", "--base-url", f"{url}/{kind}/v1"]
        command = [programs / "clientagent", "profiles", "add", kind, *options]
        subprocess.run(command, check=True, stdin=subprocess.DEVNULL, capture_output=True)

    def measure(name, kind, terminal):
        ours = ["clientagent", "ask", "-p", kind]
        program, *arguments = ours if name == "clientagent" else ["llm", "-n", "-m", kind]
        reader, writer = pty.openpty() if terminal else os.pipe()
        if terminal:
            termios.tcsetwinsize(writer, (40, 100))
        command = [programs / program, *arguments, workload.PROMPT]
        process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=writer, env=variables)
        os.close(writer)
        shown = b""
        with suppress(OSError):
            while read := os.read(reader, 2**16):
                shown = shown[-2000:] + read
        os.close(reader)
        assert b"End." in shown
        return _spent(process)[0]

    for label, *how in (
        ("the command: a short reply, in a pipe", "plain", False),
        ("the command: a short reply, on a terminal", "plain", True),
        ("the command: 10,000 words, in a pipe", "long", False),
        ("the command: 10,000 words, on a terminal", "long", True),
    ):
        if wanted(label):
            yield (
                label,
                interleaved(("clientagent", "llm"), rounds, lambda n, h=how: measure(n, *h)),
            )
