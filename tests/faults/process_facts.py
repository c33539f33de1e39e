"""What a process inherits, for each way to start one. Run as a program, it gives the answers of plain Python."""

import json
import multiprocessing
import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path

COMMAND = [sys.executable, "-S", __file__, "line"]


def line():
    handlers = {int(number): str(signal.getsignal(number)) for number in sorted(signal.valid_signals())}
    mask = sorted(signal.pthread_sigmask(signal.SIG_BLOCK, ()))
    policy = os.sched_getscheduler(0) if sys.platform == "linux" else None
    return json.dumps([handlers, mask, policy, sys.stdout is sys.__stdout__, os.nice(0)])


def of_every_way():
    def output():
        return subprocess.check_output(COMMAND, text=True, stderr=sys.stderr).strip()

    found = {"subprocess": output()}
    with ThreadPoolExecutor(1) as threads:
        found["from a thread"] = threads.submit(output).result()
    os.system(f"{subprocess.list2cmdline(COMMAND)} > system.txt")
    found["system"] = Path("system.txt").read_text()
    to_file = [(os.POSIX_SPAWN_OPEN, 1, "spawned.txt", os.O_WRONLY | os.O_CREAT, 0o600)]
    os.waitpid(os.posix_spawn(COMMAND[0], COMMAND, os.environ, file_actions=to_file), 0)
    found["posix_spawn"] = Path("spawned.txt").read_text()
    for method in ("fork", "spawn", "forkserver"):
        with ProcessPoolExecutor(1, multiprocessing.get_context(method)) as pool:
            found[method] = pool.submit(line).result()
    with multiprocessing.Pool(2) as pool:
        found["Pool"] = pool.apply(line)
    (process := multiprocessing.Process(target=time.sleep, args=(600,))).start()
    process.terminate()
    process.join()
    return found | {"terminated": str(process.exitcode)}


if __name__ == "__main__":
    print(line() if sys.argv[1:] else json.dumps(of_every_way()))
