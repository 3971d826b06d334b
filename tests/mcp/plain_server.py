"""A stdio server with no library, which misbehaves on request. Arguments choose how it starts."""

import json
import os
import signal
import subprocess
import sys
import time

modes = sys.argv[1:]
names = ["echo", "pid", "env", "die", "hang", "flood", "huge", "spawn", "grow", "lists"]
lists = 0


def say(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def call(name, arguments):
    if name == "die":
        sys.exit(f"The disk is on fire. {os.environ.get('OWN_KEY', '')}")
    if name == "hang":
        print("Stuck on a lock.", file=sys.stderr, flush=True)
        time.sleep(60)
    if name == "flood":
        sys.stderr.write("warning\n" * 500_000)
        for id in range(9):
            print(json.dumps({"id": id, "level": "info", "result": {}}), flush=True)
        say(id=float("nan"), method="ping")
        sys.stdout.buffer.write(b'Listening...\r\n\xff\xfe\n[1, 2]\n{"level": "info"}\n42\nand ')
        sys.stdout.flush()
    if name == "huge":
        return "x" * arguments["size"]
    if name == "spawn":
        code = "import signal, time; signal.signal(15, signal.SIG_IGN); print(); time.sleep(60)"
        child = subprocess.Popen([sys.executable, "-Suc", code], stdout=subprocess.PIPE)
        child.stdout.readline()
        return child.pid
    if name == "grow":
        names.append("grown")
        say(method="notifications/tools/list_changed")
    known = {"pid": os.getpid(), "env": dict(os.environ), "lists": lists}
    return known.get(name, {"tool": name, "modes": modes, **arguments})


if "broken" in modes:
    sys.exit("No module named 'weather'")
if "stubborn" in modes:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
if "slow" in modes:
    time.sleep(1.2)
for line in sys.stdin:
    request = json.loads(line)
    method, params, id = request.get("method"), request.get("params", {}), request.get("id")
    if id is None or "mute" in modes:
        continue
    if method == "server/discover" and "stateless" in modes:
        say(id=id, result={"supportedVersions": ["2026-07-28"], "capabilities": {}})
    elif method == "server/discover" and "touchy" in modes:
        sys.exit("Expected initialize.")
    elif method == "server/discover" and "deaf" in modes:
        pass
    elif method == "initialize" and "stateless" not in modes:
        capabilities = {"tools": {"listChanged": True}}
        say(id=id, result={"protocolVersion": "2024-11-05", "capabilities": capabilities})
    elif method == "tools/list":
        start = int(params.get("cursor", 0))
        lists += start == 0
        tools = [{"name": name, "inputSchema": {}} for name in names[start : start + 4]]
        more = {"nextCursor": str(start + 4)} if start + 4 < len(names) else {}
        say(id=id, result={"tools": tools, **more})
    elif method == "tools/call":
        text = json.dumps(call(params["name"], params["arguments"]))
        say(id=id, result={"content": [{"type": "text", "text": text}]})
    else:
        say(id=id, error={"code": -32601, "message": "Method not found"})
if "stubborn" in modes:
    time.sleep(60)
