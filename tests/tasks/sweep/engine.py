"""An engine to launch: `engine.py PORT FAULT [WORD…]`. The fault strikes a request for 7 tokens, after 3 of them."""

import os
import subprocess
import sys
import time
from itertools import count
from pathlib import Path

from tests.scripted import scripted

port, fault = int(sys.argv[1]), sys.argv[2]
seen = count(1)
print("arguments:", sys.argv[3:], os.environ.get("HF_TOKEN"))
child = subprocess.Popen(["sleep", "100"])
with Path("pids").open("a") as pids:
    print(os.getpid(), child.pid, file=pids)
if fault == "no-room":
    raise SystemExit("torch.OutOfMemoryError: CUDA out of memory")


def script(call):
    if fault == "none" or call.limit != 7 or next(seen) <= 3 or Path("mended").exists():
        return call.tokens()
    if fault not in ("always", "slowly"):
        Path("mended").touch()
    if fault == "oom":
        return call.answer({"error": {"message": "CUDA out of memory"}}, 500)
    if fault == "hang":
        return call.stall()
    print("segmentation fault")
    if fault == "slowly":  # Its sockets close at once.
        os.execvp("sh", ["sh", "-c", "sleep 1; exit 11"])
    return os._exit(11)


with scripted(script, port=port):
    time.sleep(100)
