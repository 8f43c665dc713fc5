"""Copies of agents whose model and tool calls are steps of whichever run they are in."""

import copy
import inspect
import json
from typing import Any, TypeVar

from agents import Agent, FunctionTool, Handoff, ModelProvider, MultiProvider, RunContextWrapper, Tool
from agents.tool import ApplyPatchTool, ComputerTool, CustomTool, LocalShellTool, ShellTool
from agents.tool_context import ToolContext

import mnemolog
from mnemolog.integrations.openai_agents.model import RecordedModel

C = TypeVar("C")
_RUN_BY_THE_SDK = (ApplyPatchTool, ComputerTool, CustomTool, LocalShellTool, ShellTool)


def recorded(agent: Agent[C], *, provider: ModelProvider | None = None) -> Agent[C]:
    """Copy an agent, and those that it hands off to, so that their model and tool calls are steps of the current run.

    Outside a run, the copy behaves as the original does.

    Args:
        agent: The agent to copy. It is not changed.
        provider: Finds the models that are given by name. It takes the place of `RunConfig.model_provider`.

    Raises:
        Invalid: An agent has an MCP server, or a tool that the SDK runs itself, which a replay would really call.
    """
    return _Copier(provider or MultiProvider()).agent(agent)


class _Copier:
    def __init__(self, provider: ModelProvider) -> None:
        self._provider = provider
        self._copies: dict[int, tuple[Agent[Any], Agent[Any]]] = {}  # the original is held so that its id stays its own

    def agent(self, agent: Agent[C]) -> Agent[C]:
        if isinstance(agent.model, RecordedModel):
            return agent
        if id(agent) not in self._copies:
            _require_recordable(agent)
            twin = agent.clone(
                model=RecordedModel(agent.model, self._provider, agent.name),
                model_settings=agent.model_settings,
                tools=[_tool(tool) for tool in agent.tools],
            )
            self._copies[id(agent)] = agent, twin  # before the handoffs, which may lead back here
            twin.handoffs = [self.agent(to) if isinstance(to, Agent) else self._handoff(to) for to in agent.handoffs]
        return self._copies[id(agent)][1]

    def _handoff(self, handoff: Handoff[Any, Any]) -> Handoff[Any, Any]:
        async def invoke(context: RunContextWrapper[Any], arguments: str) -> Agent[Any]:
            return self.agent(await handoff.on_invoke_handoff(context, arguments))

        twin = copy.copy(handoff)
        twin.on_invoke_handoff = invoke
        return twin


def _require_recordable(agent: Agent[Any]) -> None:
    live = [tool.name for tool in agent.tools if isinstance(tool, _RUN_BY_THE_SDK)]
    live += [server.name for server in agent.mcp_servers]
    if live:
        raise mnemolog.Invalid(
            f"Agent {agent.name!r} can't be recorded: a replay would really call {', '.join(map(repr, live))}. "
            "Only function tools and hosted tools are recorded, so offer these as function tools."
        )


def _tool(tool: Tool) -> Tool:
    """Copy a function tool so that its calls are steps. A hosted tool runs at the provider, inside the model's step."""
    if not isinstance(tool, FunctionTool):
        return tool

    async def invoke(context: ToolContext[Any], arguments: str) -> Any:
        @mnemolog.step(tool.name, kind="tool")
        async def call(*, arguments: str, call_id: str) -> Any:
            return await tool.on_invoke_tool(context, arguments)

        # The id tells apart parallel calls with the same arguments.
        return await call(arguments=arguments, call_id=context.tool_call_id)

    twin = copy.copy(tool)
    twin.on_invoke_tool = invoke
    if callable(tool.needs_approval):
        twin.needs_approval = _approval_rule(tool, tool.needs_approval)
    return twin


def _approval_rule(tool: FunctionTool, rule: Any) -> Any:
    """Ask for approval when validation would change what the rule saw, as the SDK does for a tool it can see into."""

    async def needs_approval(context: RunContextWrapper[Any], parameters: dict[str, Any], call_id: str) -> bool:
        prepare = getattr(tool.on_invoke_tool, "prepare_arguments", None)
        prepared = prepare(json.dumps(parameters), tool.name) if prepare else None
        if prepared is not None and not prepared.unchanged:
            return True
        answer = rule(context, parameters, call_id)
        return bool(await answer if inspect.isawaitable(answer) else answer)

    return needs_approval
