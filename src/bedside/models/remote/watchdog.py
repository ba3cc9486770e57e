"""Runs a server until its own standard input closes, which happens however Bedside ends, SIGKILL included.

It is started as a script, and so imports nothing from the package.
"""

import contextlib
import os
import signal
import subprocess
import sys
import threading

GRACE_SECONDS = 15
ENDED_BY_SIGNAL = "Ended by a signal:"


def _stop(server: "subprocess.Popen[bytes]") -> None:
    if sys.platform == "win32":
        # The whole tree, which is found from its first process only while that lives.
        if server.poll() is None:
            with contextlib.suppress(OSError):
                subprocess.run(["taskkill", "/F", "/T", "/PID", str(server.pid)], capture_output=True)
        server.kill()
        return
    # The whole group: vLLM's workers hold the GPUs.
    for order in (signal.SIGTERM, signal.SIGKILL):
        with contextlib.suppress(ProcessLookupError, PermissionError, subprocess.TimeoutExpired):
            os.killpg(server.pid, order)
            server.wait(GRACE_SECONDS)


def main(command: list[str]) -> int:
    try:
        server = subprocess.Popen(command, stdin=subprocess.DEVNULL, start_new_session=True)
    except OSError as error:
        print(f"{command[0]}: {error.strerror}")
        return 127

    def stop_when_abandoned() -> None:
        os.read(0, 1)
        _stop(server)

    threading.Thread(target=stop_when_abandoned, daemon=True).start()
    status = server.wait()
    _stop(server)
    if status < 0 and status != -signal.SIGTERM:  # It could not say so itself.
        print(f"{ENDED_BY_SIGNAL} {signal.strsignal(-status)}", flush=True)
    return status


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
