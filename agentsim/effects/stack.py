"""What the current thread's own stack says of an effect: whose line it is, and if it counts."""

import contextlib
import contextvars
import functools
import os
import re
import sys
import sysconfig
from collections.abc import Iterator
from types import FrameType

# None of these modules wraps the user's own work, as a tracing decorator's does.
_INCIDENTAL = (
    # Logging and tracing
    *("logging", "loguru._file_sink", "loguru._handler", "structlog", "agents.tracing"),
    *("ddtrace.internal.writer", "langchain_core.callbacks.file", "langchain_core.tracers.stdout"),
    *("langfuse._task_manager", "langsmith._internal._background_thread", "langsmith.client"),
    *("logfire._internal.exporters", "mlflow.tracing.export", "opentelemetry.exporter"),
    *("opentelemetry.sdk", "posthog.request", "sentry_sdk.client", "sentry_sdk.transport"),
    # What a library fetches or finds out for itself
    *("ctypes.util", "distro", "huggingface_hub.file_download", "matplotlib.font_manager"),
    *("platform", "pydantic_ai._version_check", "tiktoken.load", "uuid"),
    # Exchanges of credentials
    *("azure.identity", "botocore.credentials", "botocore.tokens", "msal", "google.auth._default"),
    *("google.auth.compute_engine", "google.auth.credentials", "google.oauth2"),
    # MCP connections, temporary files and finalizers
    *("mcp.client", "mcp.shared", "fastmcp.client.transports", "tempfile", "weakref"),
    # The engine calls a user's breakpoint or repeat rule, which is no part of the agent.
    "agentsim.engine",
)
_INCIDENTAL_FUNCTION = re.compile(
    r"(Toolset|MCPServer)\w*\.(__aenter__|__aexit__|get_tools\w*|setup|connect|a?close|cleanup)$"
    r"|\.(__del__|_prewarm_impl)$|^(_fallback_)?socketpair$"
    # A progress bar is drawn less often in a quick replay.
    r"|^tqdm\.(display|close)$|^Live\.(refresh|start|stop)$"
    # A module's bytecode cache.
    r"|^SourceFileLoader\.set_data$"
)
_PACKAGE = os.path.dirname(os.path.dirname(__file__))
# This is found now, as `sysconfig` imports a module, and an import hook may ask whose file it is.
_LIBRARY_FOLDERS = (os.path.join(_PACKAGE, ""), os.path.join(sysconfig.get_path("stdlib"), ""))

own_places: list[str] = []
"""Files and folders that are the user's own code, though they are installed."""
own_imports_count = False
"""Whether each fork imports the user's modules anew, as a script's does."""

_unwatched = contextvars.ContextVar("agentsim_unwatched", default=False)
is_unwatched = _unwatched.get


@contextlib.contextmanager
def unwatched() -> Iterator[None]:
    """Nothing counts in the block, or in the tasks that it starts, whose stacks would not tell."""
    before = _unwatched.get()
    _unwatched.set(True)
    try:
        yield
    finally:
        _unwatched.set(before)


def frames() -> Iterator[FrameType]:
    """Yield the callers, innermost first. Beyond an event loop they are somebody else's."""
    frame: FrameType | None = sys._getframe(1)  # noqa: SLF001
    while frame is not None and module_of(frame) != "asyncio.events":
        yield frame
        frame = frame.f_back


def module_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__"))


def is_incidental() -> bool:
    """Return whether the running code only logs, traces, imports or starts a library up."""
    is_in_own_code = False
    for frame in frames():
        if _is_incidental(module_of(frame), function := _function_of(frame)):
            return True
        # Only a first import comes this way. A reload runs in each fork, and so counts.
        if function == "_find_and_load" and not is_in_own_code:
            return True
        if own_imports_count and not is_in_own_code and frame.f_code.co_name == "<module>":
            is_in_own_code = is_the_users_file(frame.f_code.co_filename)
    return False


def _function_of(frame: FrameType) -> str:
    code = frame.f_code
    if sys.version_info >= (3, 11):
        return code.co_qualname
    is_method = code.co_varnames[:1] == ("self",) and "self" in frame.f_locals
    return f"{type(frame.f_locals['self']).__name__}.{code.co_name}" if is_method else code.co_name


@functools.lru_cache(4096)
def _is_incidental(module: str, function: str) -> bool:
    is_listed = f"{module}.".startswith(tuple(f"{name}." for name in _INCIDENTAL))
    return is_listed or _INCIDENTAL_FUNCTION.search(function) is not None


def users_line() -> str:
    """Return the innermost line of the user's own code as "file:number", or "" if there is none."""
    for frame in frames():
        if is_the_users_file(frame.f_code.co_filename):
            return line_in(frame.f_code.co_filename, frame.f_lineno)
    return ""


def line_in(file: str, number: int) -> str:
    with contextlib.suppress(OSError):  # The working folder may be gone.
        file = file.removeprefix(os.getcwd() + os.sep)
    return f"{file}:{number}"


@functools.lru_cache(4096)
def is_the_users_file(file: str) -> bool:
    """Return whether it is neither Python's, nor an installed package's, nor ours."""
    if file.startswith((os.path.join(_PACKAGE, "demos"), *own_places)):
        return True
    is_installed = re.search(r"[/\\](site|dist)-packages[/\\]", file) is not None
    return not (is_installed or file.startswith(("<frozen ", *_LIBRARY_FOLDERS)))


def is_the_users_module(name: str) -> bool:
    """A module with no file is a notebook's, or was made from text, unless it is Python's own."""
    if (file := getattr(sys.modules.get(name), "__file__", None)) is not None:
        return is_the_users_file(file)
    return name == "__main__" or str(name).partition(".")[0] not in sys.stdlib_module_names
