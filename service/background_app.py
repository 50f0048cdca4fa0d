"""The background process: a second copy of the API, at low priority, for heavy requests.

Over its control socket comes a further socket for each request. It ends when the control socket
closes, so it cannot outlive even a killed server.
"""

import asyncio
import logging
import logging.config
import os
import socket

from starlette.types import Message

from whytree.service.app import create_app
from whytree.service.fast_path import FastPath
from whytree.service.http.channel import Channel
from whytree.service.http.guards import UPLOAD_PATH
from whytree.service.infra.process_log import LOGGING
from whytree.service.infra.settings import Settings
from whytree.service.infra.startup import settle_collector
from whytree.service.infra.weight import LIGHT_BYTES
from whytree.service.metrics.sharing import FOLDER_VARIABLE

logger = logging.getLogger("whytree")

LARGE_BODIES_AT_ONCE = 2  # parsed JSON can take thirty times the memory of its text


def main(settings: Settings, control: int) -> None:
    os.environ.pop(FOLDER_VARIABLE, None)  # its metrics are reported by the server
    logging.config.dictConfig(LOGGING)
    app = create_app(settings, is_background=True)
    settle_collector()
    asyncio.run(_serve(app, socket.socket(fileno=control)))


async def _serve(app: FastPath, control: socket.socket) -> None:
    turns, tasks = asyncio.Semaphore(LARGE_BODIES_AT_ONCE), set()
    async with app.api.router.lifespan_context(app.api):
        while ends := (await asyncio.to_thread(socket.recv_fds, control, 1, 1))[1]:
            tasks.add(task := asyncio.create_task(_answer(app, ends[0], turns)))
            task.add_done_callback(tasks.discard)
        os._exit(0)  # the server is gone, and a thread at work cannot be interrupted


async def _answer(app: FastPath, end: int, turns: asyncio.Semaphore) -> None:
    size, has_turn = 0, False

    async def receive() -> Message:
        """A large body waits for its turn once it is all here, so a slow sender holds none."""
        nonlocal size, has_turn
        message = await channel.receive()
        size += len(message.get("body", b""))
        if size > LIGHT_BYTES and message.get("more_body") is False and not is_upload:
            has_turn = await turns.acquire()
        return message

    def end_turn() -> None:
        nonlocal has_turn
        if has_turn:
            has_turn = False
            turns.release()

    async def send(message: Message) -> None:
        end_turn()
        await channel.send(message)

    async with Channel.over(socket.socket(fileno=end)) as channel:
        try:
            scope = await channel.receive()
            is_upload = UPLOAD_PATH.fullmatch(scope["path"])  # it goes to a file, and has its queue
            await app(scope, receive, send)
        except Exception:
            logger.exception("A request failed.")
        finally:
            end_turn()
        await channel.send({"type": "metrics", "readings": app.meter.read()})
