"""2,048 model requests, 256 at once, to a server that takes 200 ms over each. Prints the seconds."""

import asyncio
import json
import re
import subprocess
import sys
import time

REQUESTS, AT_ONCE, DELAY = 2048, 256, 0.2
ANSWER = json.dumps(
    {
        "choices": [{"message": {"role": "assistant", "content": "ok"}, "finish_reason": "stop"}],
        "usage": {"prompt_tokens": 9, "completion_tokens": 1},
    }
).encode()


async def serve():
    """As bare as can be, so that it is the client that is measured."""

    async def answer(reader, writer):
        try:
            while head := await reader.readuntil(b"\r\n\r\n"):
                await reader.readexactly(int(re.search(rb"(?i)content-length: (\d+)", head)[1]))
                await asyncio.sleep(DELAY)
                writer.write(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%b" % (len(ANSWER), ANSWER))
        except (asyncio.IncompleteReadError, ConnectionError):
            writer.close()

    server = await asyncio.start_server(answer, "127.0.0.1", 0, backlog=1024)
    print(server.sockets[0].getsockname()[1], flush=True)
    await server.serve_forever()


async def ask(port):
    from skilleval import models

    async def worker(model, waiting):
        for number in waiting:
            reply = await model(models.Request([models.Turn("user", f"Judge trial {number}. " * 50)]))
            assert reply.text == "ok"

    async with models.OpenAI("judge", base_url=f"http://127.0.0.1:{port}/v1", api_key="none") as model:
        waiting, started = iter(range(REQUESTS)), time.perf_counter()
        await asyncio.gather(*(worker(model, waiting) for _ in range(AT_ONCE)))
        print(json.dumps({"wall_s": time.perf_counter() - started, "ideal_s": REQUESTS / AT_ONCE * DELAY}))


if __name__ == "__main__":
    if sys.argv[1:] == ["serve"]:
        asyncio.run(serve())
    with subprocess.Popen([sys.executable, __file__, "serve"], stdout=subprocess.PIPE) as server:
        try:
            asyncio.run(ask(int(server.stdout.readline())))
        finally:
            server.kill()
