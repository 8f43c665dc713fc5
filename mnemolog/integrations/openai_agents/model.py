"""A model whose calls are steps of the current run."""

import asyncio
from collections.abc import AsyncIterator
from functools import cached_property
from typing import Any

import openai
from agents import Model, ModelProvider, ModelResponse, ModelSettings
from agents.items import TResponseOutputItem, TResponseStreamEvent
from agents.usage import deserialize_usage, serialize_usage

from mnemolog import Step, current_run
from mnemolog.integrations.credential_fields import without_credentials

_POSITIONAL = ("system_instructions", "input", "model_settings", "tools", "output_schema", "handoffs", "tracing")
# These may hold credentials or callbacks.
_UNRECORDED_SETTINGS = ("extra_headers", "extra_query", "extra_args", "retry")


class _Parsed(openai.BaseModel):
    """`construct` builds these as the client does, without refusing what a provider left out or added."""

    output: list[TResponseOutputItem]
    events: list[TResponseStreamEvent]


class RecordedModel(Model):
    def __init__(self, model: Model | str | None, provider: ModelProvider, step_name: str) -> None:
        self._given, self._provider, self._step_name = model, provider, step_name
        name = getattr(model, "model", model)
        self._name = name if isinstance(name, str) else None

    @cached_property
    def _live(self) -> Model:
        """The real model. It is found at the first live call, so that a replay needs no key."""
        return self._given if isinstance(self._given, Model) else self._provider.get_model(self._given)

    async def get_response(self, *args: Any, **kwargs: Any) -> ModelResponse:
        if (step := await self._begin(args, kwargs, stream=False)) is None:
            return await self._live.get_response(*args, **kwargs)
        if step.recorded:
            return _response(await asyncio.to_thread(step.result))
        try:
            response = await self._live.get_response(*args, **kwargs)
        except Exception as error:
            await asyncio.to_thread(step.fail, error)
            raise
        await _finish(step, _response_data(response), response.usage)
        return response

    async def stream_response(self, *args: Any, **kwargs: Any) -> AsyncIterator[TResponseStreamEvent]:
        step = await self._begin(args, kwargs, stream=True)
        if step and step.recorded:
            for event in _Parsed.construct(events=await asyncio.to_thread(step.result)).events:
                yield event
            return
        seen: list[Any] = []
        events = self._live.stream_response(*args, **kwargs)
        try:
            async for event in events:
                seen += [without_credentials(_data(event))] if step else []
                if step and event.type == "response.completed":  # the runner may not ask for another event
                    ending, step = step, None
                    await _finish(ending, seen, event.response.usage)
                yield event
        except Exception as error:
            if step:
                await asyncio.to_thread(step.fail, error)
            raise
        finally:
            if close := getattr(events, "aclose", None):
                await close()
        if step:
            await _finish(step, seen, None)

    def get_retry_advice(self, request: Any) -> Any:
        return self._live.get_retry_advice(request) if "_live" in vars(self) else None

    async def close(self) -> None:
        if "_live" in vars(self):
            await self._live.close()

    async def _cleanup_on_run_end(self, owner: object) -> None:
        if "_live" in vars(self):
            await self._live._cleanup_on_run_end(owner)  # noqa: SLF001 - the SDK calls this hook on every model

    async def _begin(self, args: tuple[Any, ...], kwargs: dict[str, Any], stream: bool) -> Step | None:
        if (run := current_run()) is None:
            return None
        request = _request(dict(zip(_POSITIONAL, args, strict=False)) | kwargs)
        inputs = {"model": self._name, "stream": stream, **request}
        return await run.abegin(self._step_name, inputs, kind="model", model=self._name)


def _request(call: dict[str, Any]) -> dict[str, Any]:
    settings: ModelSettings = call["model_settings"]
    schema, given = call["output_schema"], call["input"]
    return {
        "instructions": call["system_instructions"],
        "input": given if isinstance(given, str) else [_data(item) for item in given],
        "settings": without_credentials(
            {k: v for k, v in settings.to_json_dict().items() if v is not None and k not in _UNRECORDED_SETTINGS}
        ),
        "tools": [
            [tool.name, getattr(tool, "description", None), getattr(tool, "params_json_schema", None)]
            for tool in call["tools"]
        ],
        "handoffs": [handoff.tool_name for handoff in call["handoffs"]],
        "output_schema": None if schema is None or schema.is_plain_text() else schema.json_schema(),
        **{name: call.get(name) for name in ("previous_response_id", "conversation_id", "prompt")},
    }


def _data(item: Any) -> Any:
    is_model = hasattr(item, "model_dump")
    return item.model_dump(mode="json", by_alias=True, exclude_unset=True, warnings=False) if is_model else item


def _response_data(response: ModelResponse) -> dict[str, Any]:
    kept = {name: getattr(response, name) for name in ("response_id", "request_id", "raw_usage")}
    return {"output": [_data(item) for item in response.output], "usage": serialize_usage(response.usage), **kept}


def _response(data: dict[str, Any]) -> ModelResponse:
    output = _Parsed.construct(output=data["output"]).output
    fields: dict[str, Any] = data | {"output": output, "usage": deserialize_usage(data["usage"])}
    return ModelResponse(**fields)


async def _finish(step: Step, result: Any, usage: Any) -> None:
    if usage is not None and usage.total_tokens:  # the SDK gives zeros when the provider said nothing
        step.report(input_tokens=usage.input_tokens, output_tokens=usage.output_tokens)
    await asyncio.to_thread(step.finish, result)
