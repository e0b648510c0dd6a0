"""Usage: churn.py COUNT SECONDS

Compiles COUNT functions that differ only in name, file or line, runs each for SECONDS in a window of
its own, and frees it. Then it logs what it ran, and where each code object was.
"""

import json
import os
import sys
import time
from typing import Any

BODY = "    os.getppid(); any(map(end.__lt__, iter(time.thread_time, 0))); os.getsid(0)\n"


def run(number: int) -> tuple[str, str, int, int]:
    # Each differs from the one before in one thing.
    name, file = f"made_{(number + 2) // 3:07}", f"file_{(number + 1) // 3:07}.py"
    blank_lines = 3 + number // 3 % 2
    names: dict[str, Any] = {"os": os, "time": time}
    exec(compile(f"def {name}(end):\n" + "\n" * blank_lines + BODY, file, "exec"), names)
    function = names.pop(name)
    function(time.thread_time() + float(sys.argv[2]))
    return name, file, 2 + blank_lines, id(function.__code__)


print(json.dumps({"event": "ready"}), flush=True)
sys.stdin.readline()
print(json.dumps({"event": "ran", "functions": [run(n) for n in range(int(sys.argv[1]))]}))
