"""The Redis that drainbot runs for itself when no REDIS_URL is set.

Two file locks keep order. The server holds `server.lock` for as long as it lives, because two servers would share one
set of files without complaint. Every process that uses it shares `users.lock`, and the last to leave stops it.
"""

import asyncio
import fcntl
import os
import shutil
import subprocess
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from io import FileIO
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import quote

import structlog
from redis.exceptions import BusyLoadingError, RedisError

from bot.ledger.connection import Connection, LedgerUnreachable, connect
from diagnostics.words import clip

FOLDER, SOCKET = "redis", "redis.sock"
LONGEST_SOCKET_PATH = 100  # the kernel allows 104 to 108 bytes
WAIT_SECONDS = 30
OPTIONS = f"--port 0 --unixsocket {SOCKET} --unixsocketperm 600 --appendonly yes --appendfsync always"

log = structlog.get_logger()


def never_used(state_dir: Path) -> bool:
    try:
        return not (state_dir / FOLDER).exists()
    except OSError:  # opening it will say why
        return False


@asynccontextmanager
async def private_redis(state_dir: Path) -> AsyncIterator[Connection]:
    async with AsyncExitStack() as stack:
        try:
            folder = _prepare(state_dir)
            users = stack.enter_context(FileIO(folder / "users.lock", "a"))
        except OSError as error:
            trouble = f"it cannot be kept in {state_dir} ({error.strerror})"
            raise LedgerUnreachable(trouble, "set state_dir or REDIS_URL") from error
        await asyncio.to_thread(fcntl.flock, users, fcntl.LOCK_SH)  # waits while the last user stops the server
        connection = await stack.enter_async_context(connect(f"unix://{quote(str(_socket(folder, stack)))}"))
        server = _Server(folder, connection)
        stack.push_async_callback(server.stop_unless_used, users)
        await server.start()
        stack.callback(asyncio.create_task(server.keep_running()).cancel)
        yield connection


class _Server:
    def __init__(self, folder: Path, connection: Connection) -> None:
        self._folder = folder
        self._redis = connection.redis
        self._child: subprocess.Popen[bytes] | None = None

    async def start(self) -> None:
        """Return once a server answers, whoever started it."""
        spawned, patience = False, WAIT_SECONDS
        began = asyncio.get_running_loop().time()
        while asyncio.get_running_loop().time() - began < patience:
            if not spawned:
                spawned = self._spawn_if_absent()
            elif self._child and self._child.poll() is not None:
                break
            try:
                await self._redis.ping()
            except BusyLoadingError:
                patience = 20 * WAIT_SECONDS
            except RedisError:
                pass
            else:
                return
            await asyncio.sleep(0.02)
        raise LedgerUnreachable(f"the private Redis does not answer ({self._last_words()})", f"see {self._log}")

    async def keep_running(self) -> None:
        while True:
            await asyncio.sleep(1)
            try:
                if self._spawn_if_absent():
                    log.warning("private Redis had stopped and was started again", log=str(self._log))
            except (OSError, LedgerUnreachable) as error:
                log.error("private Redis cannot be started", why=str(error))

    async def stop_unless_used(self, users: FileIO) -> None:
        fcntl.flock(users, fcntl.LOCK_UN)
        if not _take(users):
            return
        with suppress(RedisError, OSError), FileIO(self._folder / "server.lock", "a") as lock:
            await self._redis.shutdown()
            async with asyncio.timeout(WAIT_SECONDS):
                while not _take(lock) or (self._child and self._child.poll() is None):  # noqa: ASYNC110
                    await asyncio.sleep(0.02)

    def _spawn_if_absent(self) -> bool:
        with FileIO(self._folder / "server.lock", "a") as lock:
            if not _take(lock):
                return False
            program = shutil.which("redis-server") or shutil.which("valkey-server")
            if not program:
                trouble = "neither redis-server nor valkey-server is installed"
                raise LedgerUnreachable(trouble, "add one, or set REDIS_URL")
            with self._log.open("ab") as output:
                self._child = subprocess.Popen(
                    [program, *OPTIONS.split(), "--save", ""],
                    cwd=self._folder,
                    env={},  # it has no use for the bot's secrets
                    stdin=subprocess.DEVNULL,
                    stdout=output,
                    stderr=output,
                    pass_fds=[lock.fileno()],
                    start_new_session=True,  # Ctrl-C is for the bot, which still has entries to write
                )
            return True

    @property
    def _log(self) -> Path:
        return self._folder / "redis.log"

    def _last_words(self) -> str:
        lines = self._log.read_text(errors="replace").strip().splitlines() if self._log.exists() else []
        return clip(lines[-1], 200) if lines else "it logged nothing"


def _prepare(state_dir: Path) -> Path:
    folder = state_dir.absolute() / FOLDER
    folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    folder.mkdir(mode=0o700, exist_ok=True)
    if folder.stat().st_uid != os.geteuid():  # a server started by root would leave files that the bot cannot open
        raise LedgerUnreachable(f"{folder} belongs to another account", "run this as the one that runs the bot")
    return folder


def _socket(folder: Path, stack: AsyncExitStack) -> Path:
    if len(os.fsencode(folder / SOCKET)) <= LONGEST_SOCKET_PATH:
        return folder / SOCKET
    shortcut = Path(stack.enter_context(TemporaryDirectory(prefix="drainbot-", dir="/tmp"))) / "redis"
    shortcut.symlink_to(folder)
    return shortcut / SOCKET


def _take(lock: FileIO) -> bool:
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
