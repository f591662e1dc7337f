"""One life of an engine: launched, awaited until it serves, watched, and stopped."""

import os
import shutil
import socket
import sys
import sysconfig
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path
from subprocess import Popen, TimeoutExpired

import httpx

from llmdyno import adapters, extras, platforms, settings
from llmdyno.adapters.engine import Json, dig, text
from llmdyno.errors import InputError, UnreachableError
from llmdyno.tasks import programs
from llmdyno.tasks.document import Document
from llmdyno.tasks.options import Options
from llmdyno.tasks.sweep import blanks
from llmdyno.tasks.sweep.matrix import LOOPBACK, Planned, Setup, address
from llmdyno.tasks.sweep.transcript import Transcript

_STOP_S = 30
_PAGE_S = 5
_KNOCK_S = 0.5
_DYING_S = 5


class Engine:
    """The server of a cell's target. For a target that is only a URL, there is nothing to start or stop."""

    def __init__(self, cell: Planned, log: Path, say: Callable[[str], None]) -> None:
        self.setup, self.log, self._say = cell.setup, log, say
        self.load_s: float | None = None
        self.model_id = cell.options.model
        self.simulated = False
        self._options = cell.options
        self.place(LOOPBACK, programs.free_port())
        self._life = ExitStack()
        self._process: Popen[bytes] | None = None
        self._transcript: Transcript | None = None
        self._exit_status: int | None = None

    def place(self, host: str, port: int) -> None:
        self._placed, self.port = replace(self.setup, host=host), port
        self.address = address(self.aimed(self._options))

    def aimed(self, options: Options) -> Options:
        return replace(options, url=self._placed.url(self.port), headers=self._placed.headers(self.port))

    def start(self) -> None:
        target, values = self.setup.target, self._placed.values(self.port)
        if not target.launch:
            return
        if self._listening():
            raise UnreachableError(
                f"Something already listens at {self.address.endpoint}, and would be measured in place of the engine. "
                "Stop it, or use {port} in the plan."
            )
        env, folder = _environment(self._placed, self.port), self.setup.folder
        hidden = {name: value for name, value in env.items() if blanks.SECRET_NAME.search(name)}
        hidden |= blanks.variables(target) | {"API_KEY": settings.api_key(self._options.api_key_env) or ""}
        command, stop = blanks.arguments(target.launch, values), blanks.arguments(target.stop or (), values)
        names = blanks.secret_arguments(command) | blanks.secret_arguments(stop)
        names |= {value: name for name, value in hidden.items()}
        self._transcript = transcript = self._life.enter_context(Transcript(self.log, names))
        began = time.monotonic()
        try:
            self._process = self._life.enter_context(programs.running(command, env, transcript.pipe, folder, _STOP_S))
            if target.stop:
                self._life.enter_context(programs.afterwards(stop, env, folder, self._stop_failed))
        except OSError as error:
            raise UnreachableError(f"Could not run {target.launch[0]} ({error.strerror}); check `launch`.") from error
        with self.address.client(_PAGE_S) as http:
            while not self._ready(http):
                if self._ended():
                    raise UnreachableError("The engine stopped as it started.")
                if time.monotonic() - began > target.start_timeout:
                    raise UnreachableError(
                        f"The engine did not serve in {target.start_timeout:g} s; check `start_timeout` and `ready`."
                    )
                time.sleep(0.1)
            self.load_s = time.monotonic() - began
            self.load_s += self._meet(http)
        transcript.forget()

    def stop(self) -> None:
        with self._life:
            # An engine that dies closes its port first. SIGTERM would then hide its own status.
            if self._process and self.load_s is not None and self._listening() is False:
                with suppress(TimeoutExpired):
                    self._process.wait(_DYING_S)
            self._exit_status = self._process.returncode if self._process and self._ended() else None

    def alive(self) -> bool:
        if self._process and self._process.poll() is None:
            return True
        return not self._ended() and self._listening() is not False

    def last_words(self) -> tuple[str, bool]:
        """After `stop`: what is known of why a launched engine ended, and whether it said that memory ran out."""
        if not self._transcript:
            return "", False
        oom = self._transcript.out_of_memory
        status = "" if self._exit_status is None else f" Its exit status was {self._exit_status}."
        said = f" It said: {line.rstrip('.')}." if (line := oom or self._transcript.last_line) else ""
        return f"{status}{said} Its log is {self.log}.", bool(oom)

    def _ended(self) -> bool:
        """A command that has a `stop` may return at once, as `docker run -d` does, and leave the engine running."""
        status = self._process.poll() if self._process else None
        return status is not None and not (status == 0 and self.setup.target.stop)

    def _listening(self) -> bool | None:
        """None where that cannot be told: a server under load may be slow to accept, but does not refuse."""
        url = httpx.URL(self.address.endpoint)
        if self.address.via:
            return None
        try:
            socket.create_connection((url.host, url.port or (443 if url.scheme == "https" else 80)), _KNOCK_S).close()
        except OSError as error:
            return False if isinstance(error, ConnectionRefusedError) else None
        return True

    def _ready(self, http: httpx.Client) -> bool:
        try:
            reply = http.get(self.address.url(self.setup.target.ready or "/health"))
            if reply.status_code == 404 and not self.setup.target.ready:
                reply = http.get(self.address.url("/v1/models"))
        except httpx.HTTPError:
            return False
        return reply.is_success

    def _meet(self, http: httpx.Client) -> float:
        """Learns what serves. Ollama loads a model only when asked, so it is asked; returns the seconds that took."""

        def fetch(path: str, body: Json | None = None, timeout_s: float = _PAGE_S, /) -> Json:
            with suppress(httpx.HTTPError, ValueError):
                reply = http.request("POST" if body else "GET", self.address.url(path), json=body, timeout=timeout_s)
                if reply.is_success and isinstance(page := reply.json(), dict):
                    return page
            return {}

        cards = fetch("/v1/models").get("data")
        card = cards[0] if isinstance(cards, list) and cards and isinstance(cards[0], dict) else {}
        engine = adapters.identify(fetch, card)
        self.simulated, self.model_id = engine.simulated, self.model_id or text(dig(card, "id"))
        if engine.name != "ollama":
            return 0
        began = time.monotonic()
        fetch("/api/generate", {"model": self.model_id}, self.setup.target.start_timeout)
        return time.monotonic() - began

    def _stop_failed(self, cause: str) -> None:
        assert self._transcript
        self._say(f"Warning: `stop` failed ({self._transcript.scrubbed(cause)}); check that the engine has ended.")


def missing_programs(document: Document, cells: Sequence[Planned]) -> Iterator[InputError]:
    for setup in {cell.setup.place: cell.setup for cell in cells}.values():
        for key, command in (("launch", setup.target.launch), ("stop", setup.target.stop)):
            if not command:
                continue
            if cause := platforms.lacking_unix("running a program"):
                yield document.error((*setup.place, key), cause)
                continue
            program = "".join(blanks.arguments(command[:1], setup.values(1)))
            where = str(setup.folder / program) if os.sep in program else program
            if not shutil.which(where, path=_environment(setup, 1)["PATH"]):
                cause = f"there is no program {command[0][:200]!r} to run; install it, or give its path"
                if program == "vllm" and sys.platform == "linux" and sys.version_info < (3, 15):
                    cause = extras.lacking("vllm", "there is no program 'vllm' on the PATH, and launching it") or cause
                yield document.error((*setup.place, key), cause)


def _environment(setup: Setup, port: int) -> dict[str, str]:
    # What is installed beside llmdyno is not on the PATH of a service or an inactive environment.
    path = os.pathsep.join([os.environ.get("PATH", os.defpath), sysconfig.get_path("scripts")])
    own = {name: blanks.fill(value, setup.values(port)) for name, value in setup.target.env.items()}
    return {**os.environ, "PATH": path, "PYTHONUNBUFFERED": "1", **own}
