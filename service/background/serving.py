"""Answers the requests that the server relays, with an app of its own."""

import asyncio
import gc
import logging
import logging.config
import os
import pickle
import socket
import sys

from starlette.types import Message

from whytree.service.app import create_app
from whytree.service.fast_path import Shortcut
from whytree.service.http.channel import Channel
from whytree.service.infra.process_log import LOGGING
from whytree.service.infra.weight import LIGHT_BYTES
from whytree.service.metrics.sharing import FOLDER_VARIABLE

logger = logging.getLogger("whytree")

LARGE_BODIES_AT_ONCE = 2  # parsed JSON can take thirty times the memory of its text
OBJECTS_PER_COLLECTION = 100_000  # parsing makes many objects and no cycles


def main(control: int) -> None:
    os.environ.pop(FOLDER_VARIABLE, None)  # its metrics are reported by the server
    logging.config.dictConfig(LOGGING)
    app = create_app(pickle.load(sys.stdin.buffer), is_background=True)
    gc.freeze()
    gc.set_threshold(OBJECTS_PER_COLLECTION)
    asyncio.run(_serve(app, socket.socket(fileno=control)))


async def _serve(app: Shortcut, control: socket.socket) -> None:
    turns, tasks = asyncio.Semaphore(LARGE_BODIES_AT_ONCE), set()
    async with app.api.router.lifespan_context(app.api):
        while ends := (await asyncio.to_thread(socket.recv_fds, control, 1, 1))[1]:
            tasks.add(task := asyncio.create_task(_answer(app, ends[0], turns)))
            task.add_done_callback(tasks.discard)
        os._exit(0)  # the server is gone, and a thread at work cannot be interrupted


async def _answer(app: Shortcut, end: int, turns: asyncio.Semaphore) -> None:
    size, has_turn = 0, False

    async def receive() -> Message:
        """A large body waits for its turn once it is all here, so a slow sender holds none."""
        nonlocal size, has_turn
        message = await channel.receive()
        size += len(message.get("body", b""))
        if size > LIGHT_BYTES and message.get("more_body") is False:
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
            await app(await channel.receive(), receive, send)
        except Exception:
            logger.exception("A request failed.")
        finally:
            end_turn()
        await channel.send({"type": "metrics", "readings": app.meter.read()})
