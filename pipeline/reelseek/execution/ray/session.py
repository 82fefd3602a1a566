"""Start a private Ray, or join a cluster. Nothing else in Reelseek does either."""

import logging
import os
import re
import secrets
import signal
import socket
import sys
import tempfile
import threading
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from reelseek.errors import ReelseekError, UsageError
from reelseek.parallel import usable_cores

LOCAL = "local"
CONNECT_TIMEOUT_S = 10
SLOWER_HARDWARE = re.compile(r"SlowerHardwareWarning: (.+)")  # as a worker prints it
KEPT_FROM_HOME = (".aws", ".azure", ".cache", ".config", ".local")  # credentials, models and the user's packages
QUIET = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9/",  # one ping is sent even when they are off
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
}


def private_environment(home: Path) -> dict[str, str]:
    """Return the variables with which Ray listens on loopback alone and contacts nobody. `home` is an empty folder.

    Ray asks the clouds' metadata addresses where it runs, unless its home holds a launcher's configuration.
    """
    (home / "ray_bootstrap_config.yaml").write_text("{}")
    for name in KEPT_FROM_HOME:
        if (Path.home() / name).exists():
            (home / name).symlink_to(Path.home() / name)
    return QUIET | {"HOME": str(home), "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}


def check_address(address: str) -> None:
    host, _, port = address.rpartition(":")
    if address not in (LOCAL, "auto") and not (host and "/" not in host and port.isdigit() and int(port) < 1 << 16):
        raise UsageError(
            f"--ray takes local, auto or the head's HOST:PORT, not '{address}'; "
            "from outside a cluster, use `ray job submit`"
        )
    if not find_spec("ray"):
        raise ReelseekError("running on Ray needs the `ray` extra: install reelseek[ray]")


@contextmanager
def ray_session(address: str) -> Iterator[None]:
    """Start or join Ray. A connection that the caller has already made is used, and left open."""
    if "ray" in sys.modules and sys.modules["ray"].is_initialized():
        yield
        return
    with ExitStack() as stack:
        environment, options = QUIET, dict[str, Any]()
        if address == LOCAL:
            environment = private_environment(Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="reelseek"))))
            environment["RAY_AUTH_TOKEN"] = secrets.token_hex(32)
            options = {"num_cpus": usable_cores(), "include_dashboard": False}
        elif address != "auto":
            _check_reachable(address)
        with _environment(QUIET):
            import ray
            from ray._private import ray_constants, worker
            from ray._raylet import AuthenticationTokenLoader  # type: ignore[attr-defined]

        if address == LOCAL:  # Ray reads the variable on import, which may have happened long ago
            _override(stack, ray_constants, "ENABLE_RAY_CLUSTER", False)
        _override(stack, worker, "print_to_stdstream", _log)
        stack.callback(ray.shutdown)
        with _environment(environment), _keeping_sigterm(), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "lance is not fork-safe")  # Ray forks only to start other programs
            AuthenticationTokenLoader.instance().reset_cache()  # it may hold the token of the last session
            try:
                ray.init(address, log_to_driver=True, logging_level=logging.ERROR, **options)
            except (ConnectionError, RuntimeError, ray.exceptions.RayError) as error:
                raise ReelseekError(f"cannot use Ray at {address}: {error}") from error
        yield


@contextmanager
def _environment(variables: dict[str, str]) -> Iterator[None]:
    """Set variables for a while. Those that Ray sets meanwhile are undone too."""
    before = dict(os.environ)
    os.environ.update(variables)
    try:
        yield
    finally:
        for name in os.environ.keys() - before.keys():
            del os.environ[name]
        os.environ.update(before)


def _override(stack: ExitStack, module: object, name: str, value: object) -> None:
    """Replace something for which Ray has no option, until the stack closes."""
    stack.callback(setattr, module, name, getattr(module, name))
    setattr(module, name, value)


def _log(record: dict[str, Any], ignore_prefix: bool) -> None:
    """Log Ray's messages and its workers' output, which it would print in the middle of the caller's results.

    A worker's warning that it cannot use its hardware is raised again here, where the user sees it.
    """
    text = "\n".join(record["lines"])
    logging.getLogger("reelseek.ray").info("%s", text)
    for message in SLOWER_HARDWARE.findall(text):
        warnings.warn(message, stacklevel=1)


def _check_reachable(address: str) -> None:
    """Refuse an address at which nothing listens. Ray itself would keep trying for many minutes."""
    host, _, port = address.rpartition(":")
    try:
        socket.create_connection((host.strip("[]"), int(port)), CONNECT_TIMEOUT_S).close()
    except OSError as error:
        raise ReelseekError(f"no Ray cluster answers at {address}: {error.strerror or error}") from error


@contextmanager
def _keeping_sigterm() -> Iterator[None]:
    """Put back the handler for SIGTERM, since Ray's would exit without committing."""
    handler = signal.getsignal(signal.SIGTERM)
    try:
        yield
    finally:
        if threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, handler)
