"""MCP on standard input and output, for a client that starts the process itself."""

import asyncio

from mcp.server.stdio import stdio_server

from mnemolog.api.generated.memory import Memory
from mnemolog.server.mcp.protocol import server_for


def serve(memory: Memory) -> None:
    """Serve until the input ends. Meanwhile the SDK sends whatever else is printed to standard error."""
    asyncio.run(_serve(memory))


async def _serve(memory: Memory) -> None:
    server = server_for(lambda work: asyncio.to_thread(work, memory.transport))
    async with stdio_server() as (incoming, outgoing):
        await server.run(incoming, outgoing, server.create_initialization_options())
