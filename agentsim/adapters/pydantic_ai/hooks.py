"""A capability that puts a run's model and tools behind the gate, and gets into every run."""

import dataclasses
import math
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from typing import Any

from pydantic_ai import Agent, ModelResponse, RunContext, Tool, ToolReturn, exceptions
from pydantic_ai.capabilities import AbstractCapability, CapabilityOrdering
from pydantic_ai.models import CompletedStreamedResponse, Model, StreamedResponse
from pydantic_ai.models._request_timeout import (
    enforce_request_deadline,
    start_request_deadline,
    stream_under_deadline,
)
from pydantic_ai.models.wrapper import WrapperModel
from pydantic_ai.toolsets import AbstractToolset, FunctionToolset, ToolsetTool, WrapperToolset

from agentsim.adapters.common.chats import Snapshot, spec
from agentsim.adapters.common.hooks import allow_as_key, intercept
from agentsim.adapters.common.link import Link, finder, logged_as
from agentsim.adapters.pydantic_ai.messages import entries, hosted_names, read, write
from agentsim.log.replies import ToolCall

FRAMEWORK = "pydantic_ai"
_find = finder(FRAMEWORK)
_SIGNALS = (exceptions.ApprovalRequired, exceptions.CallDeferred, exceptions.SkipToolExecution)
allow_as_key(Tool)


@intercept(Agent, "iter", _find)
@asynccontextmanager
async def _iter(
    outer: Link, original: Any, agent: Agent[Any, Any], *args: Any, **options: Any
) -> AsyncIterator[Any]:
    with outer.run_of(agent, outer.talk.name_of(agent)) as link:
        options["capabilities"] = [*(options.get("capabilities") or ()), _Gated(link)]
        async with original(agent, *args, **options | {"infer_name": False}) as run:
            try:
                yield run
            finally:
                history = link.notes["history"] = run.all_messages()
                link.settle(Snapshot(history, entries))


@dataclasses.dataclass
class _Gated(AbstractCapability[Any]):
    link: Link

    def get_ordering(self) -> CapabilityOrdering:
        return CapabilityOrdering(position="outermost")

    def get_wrapper_model(self, model: Model) -> Model:
        return _GatedModel(model, self.link)

    def get_wrapper_toolset(self, toolset: AbstractToolset[Any]) -> AbstractToolset[Any]:
        return _GatedToolset(toolset, self.link)

    async def on_tool_execute_error(
        self, ctx: RunContext[Any], *, error: Exception, **_: Any
    ) -> Any:
        if isinstance(error, _SIGNALS) or (text := self.link.unhandled(error)) is None:
            raise error
        raise exceptions.ToolFailed(text) from error


class _GatedModel(WrapperModel):
    def __init__(self, wrapped: Model, link: Link) -> None:
        super().__init__(wrapped)
        self._link = link

    def _start_request_deadline(self, *_: Any, **__: Any) -> None:
        """A pause must not use it up, so it starts when the wrapped model is asked."""

    async def request(self, messages: Any, model_settings: Any, parameters: Any) -> ModelResponse:
        async def ask() -> ModelResponse:
            deadline = start_request_deadline(self.wrapped, model_settings, stream=False)
            with enforce_request_deadline(deadline):
                return await self.wrapped.request(messages, model_settings, parameters)

        return await self._gated(ask, messages, parameters)

    @asynccontextmanager
    async def request_stream(
        self, messages: Any, model_settings: Any, parameters: Any, run_context: Any = None
    ) -> AsyncGenerator[StreamedResponse]:
        async def ask() -> ModelResponse:
            opened = self.wrapped.request_stream(messages, model_settings, parameters, run_context)
            deadline = start_request_deadline(self.wrapped, model_settings, stream=True)
            async with stream_under_deadline(deadline, opened) as stream:
                async for _ in stream:
                    pass
            return stream.get()

        response = await self._gated(ask, messages, parameters)
        yield CompletedStreamedResponse(
            response, model_request_parameters=parameters, replay_events=True
        )

    async def _gated(
        self, ask: Callable[[], Awaitable[ModelResponse]], messages: Any, parameters: Any
    ) -> ModelResponse:
        tools = [
            spec(tool.name, tool.description, tool.parameters_json_schema)
            for tool in parameters.function_tools
        ]
        for name in hosted_names(parameters.native_tools):
            self._link.offers_hosted(name)
        chat = self._link.chat(Snapshot(messages, entries), tools)
        return write(*await self._link.model(chat, ask, read))


@dataclasses.dataclass
class _GatedToolset(WrapperToolset[Any]):
    link: Link

    async def call_tool(
        self, name: str, tool_args: dict[str, Any], ctx: RunContext[Any], tool: ToolsetTool[Any]
    ) -> Any:
        # The gate keeps the time, as its clock stops while a sub-agent is paused.
        if (timeout := _timeout_of(tool)) is not None:
            untimed = dataclasses.replace(tool.tool_def, timeout=math.inf)
            tool = dataclasses.replace(tool, tool_def=untimed)

        async def body() -> Any:
            value = await self.wrapped.call_tool(name, tool_args, ctx, tool)
            return logged_as(value, value.return_value) if isinstance(value, ToolReturn) else value

        result = await self.link.tool(
            ToolCall(name, tool_args, ctx.tool_call_id),
            body,
            validate=lambda _: tool_args,
            timeout=timeout,
        )
        if timeout is not None and isinstance(result.error, TimeoutError):
            raise exceptions.ModelRetry(f"Timed out after {timeout} seconds.")
        if result.is_error:
            raise self.link.failure(result)
        return result.value


def _timeout_of(tool: ToolsetTool[Any]) -> float | None:
    """The tool's own, or else that of the toolset which it first came from."""
    if tool.tool_def.timeout is not None:
        return tool.tool_def.timeout
    while (source := getattr(tool, "source_tool", None)) is not None:
        tool = source
    return tool.toolset.timeout if isinstance(tool.toolset, FunctionToolset) else None
