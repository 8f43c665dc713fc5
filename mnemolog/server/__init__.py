"""The HTTP API, the console and MCP. It needs the `server` extra."""

from typing import TYPE_CHECKING, Any

from mnemolog.domain.errors import Unavailable

if TYPE_CHECKING:
    from mnemolog.server.app import create_app

__all__ = ["create_app"]
_EXTRA = ("litestar", "uvicorn", "prometheus_client", "mcp")


def require_extra() -> None:
    from importlib.util import find_spec

    if missing := [name for name in _EXTRA if find_spec(name) is None]:
        raise Unavailable(
            f"The server needs {', '.join(missing)}. In a clone of Mnemolog, run: pip install '.[server]'"
        )


def __getattr__(name: str) -> Any:
    if name != "create_app":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    require_extra()
    from mnemolog.server.app import create_app

    return create_app
