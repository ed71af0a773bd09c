"""The program that an agent starts as an MCP server. It passes bytes between its stdio and skilleval.

It runs from a copy, on any Python 3, and imports only what that has built in.
"""

import os
import socket
import sys
import threading
import time

_SECONDS_FOR_LAST_ANSWERS = 2


def _connect(server: str) -> socket.socket:
    # A socket's path has to be short, and this folder's may not be.
    os.chdir(os.path.dirname(os.path.abspath(__file__)))  # noqa: PTH100, PTH120
    with open("address", encoding="ascii") as file:  # noqa: PTH123
        token, port = file.read().split()
    link = socket.socket(socket.AF_INET if int(port) else socket.AF_UNIX)
    link.connect(("127.0.0.1", int(port)) if int(port) else "socket")
    link.sendall(f"{token} {server}\n".encode())
    return link


def _pass_requests(link: socket.socket) -> None:
    try:
        for chunk in iter(lambda: os.read(0, 65536), b""):
            link.sendall(chunk)
        link.shutdown(socket.SHUT_WR)
        time.sleep(_SECONDS_FOR_LAST_ANSWERS)
    finally:
        os._exit(0)


def _pass_answers(link: socket.socket) -> None:
    try:
        for chunk in iter(lambda: link.recv(65536), b""):
            sys.stdout.buffer.write(chunk)
            sys.stdout.buffer.flush()
    finally:
        os._exit(0)


if __name__ == "__main__":
    try:
        connected = _connect(sys.argv[1])
    except OSError as error:
        raise SystemExit(f"The trial that this server belongs to cannot be reached: {error}") from None
    threading.Thread(target=_pass_requests, args=(connected,), daemon=True).start()
    _pass_answers(connected)
