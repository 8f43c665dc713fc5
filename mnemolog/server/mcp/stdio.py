"""MCP on standard input and output, for a client that starts the process itself."""

import asyncio
from collections.abc import Callable

from mcp.server.stdio import stdio_server

from mnemolog.api.generated.memory import Memory
from mnemolog.engine.transport import Transport
from mnemolog.server.mcp.protocol import server_for
from mnemolog.server.tools.tool import Result


def serve(memory: Memory) -> None:
    """Serve until the input ends. Meanwhile the SDK sends whatever else is printed to standard error."""
    asyncio.run(_serve(memory))


async def _serve(memory: Memory) -> None:
    async def call(work: Callable[[Transport], Result]) -> Result:
        return await asyncio.to_thread(work, memory.transport)

    server = server_for(call)
    async with stdio_server() as (incoming, outgoing):
        await server.run(incoming, outgoing, server.create_initialization_options())
