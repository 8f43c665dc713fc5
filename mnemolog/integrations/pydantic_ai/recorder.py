"""Model requests and tool calls as steps of the run that is open."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any

from pydantic_ai import RunContext
from pydantic_ai.capabilities import AbstractCapability
from pydantic_ai.messages import ModelResponse, ToolCallPart
from pydantic_ai.models import ModelRequestContext
from pydantic_ai.tools import ToolDefinition
from pydantic_ai.usage import RunUsage
from pydantic_core import to_jsonable_python

import mnemolog
from mnemolog.integrations.credential_fields import without_credentials
from mnemolog.integrations.pydantic_ai import messages

# These can differ when the same code runs again, and the model never sees them.
_PASSING = frozenset({"timestamp", "run_id", "conversation_id", "model_id", "usage", "metadata"})
Handler = Callable[[Any], Awaitable[Any]]


@dataclass
class Recorder(AbstractCapability[Any]):
    """Makes an agent's model requests and tool calls steps of the run: `Agent(model, capabilities=[Recorder()])`.

    The steps are named `model` and `tool:<name>`. Outside a run, nothing is recorded.
    """

    async def wrap_model_request(
        self, ctx: RunContext[Any], *, request_context: ModelRequestContext, handler: Handler
    ) -> ModelResponse:
        if mnemolog.current_run() is None:
            return await handler(request_context)
        live = []

        @mnemolog.step("model", model=request_context.model.model_name)
        async def request(**inputs: Any) -> dict[str, Any]:
            live.append(response := await handler(request_context))
            if step := mnemolog.current_step():
                step.report(input_tokens=response.usage.input_tokens, output_tokens=response.usage.output_tokens)
            return messages.dump([response])[0]

        recorded = await request(**_inputs(request_context))
        return live[0] if live else messages.revive(recorded)

    async def wrap_tool_execute(
        self, ctx: RunContext[Any], *, call: ToolCallPart, tool_def: ToolDefinition, args: Any, handler: Handler
    ) -> Any:
        live = []

        @mnemolog.step(f"tool:{call.tool_name}", kind="tool")
        async def execute(**inputs: Any) -> Any:
            live.append(call)
            return await handler(args)

        # The id tells apart parallel calls with the same arguments; a replay gets it from the recorded response.
        result = await execute(arguments=call.args, call_id=call.tool_call_id)
        if not live:
            ctx.usage.incr(RunUsage(tool_calls=1))  # as the handler would have, so that usage limits act the same
        return result


def _inputs(request: ModelRequestContext) -> dict[str, Any]:
    """Collect what a replay must repeat. Headers are left out, because they carry keys."""
    asked = request.model_request_parameters
    settings = {**(request.model.settings or {}), **(request.model_settings or {})}
    rest = {
        "model": request.model.model_name,
        "settings": {key: value for key, value in settings.items() if key not in ("extra_headers", "timeout")},
        "instructions": [part.content for part in asked.instruction_parts or ()],
        "tools": [
            {"name": tool.name, "description": tool.description, "parameters": tool.parameters_json_schema}
            for tool in (*asked.function_tools, *asked.output_tools)
        ],
        "native_tools": [tool.kind for tool in asked.native_tools],
        "output": asked.output_object,
    }
    history = [_lasting(m) | {"parts": list(map(_lasting, m["parts"]))} for m in messages.dump(request.messages)]
    plain = to_jsonable_python(rest, fallback=lambda value: type(value).__name__)
    return {"messages": history, **plain, "settings": without_credentials(plain["settings"])}


def _lasting(fields: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in fields.items() if key not in _PASSING and value is not None}
