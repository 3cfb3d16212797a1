"""Puts a Pydantic AI model behind the gate. Fallbacks and retrying wrappers stay outside it."""

from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import asynccontextmanager
from functools import partial
from typing import Any

from pydantic_ai import ModelResponse
from pydantic_ai.models import CompletedStreamedResponse, Model, StreamedResponse
from pydantic_ai.models._request_timeout import (
    enforce_request_deadline,
    start_request_deadline,
    stream_under_deadline,
)
from pydantic_ai.models.fallback import FallbackModel
from pydantic_ai.models.wrapper import WrapperModel

from agentsim.adapters.common.runs import AgentRun, override
from agentsim.adapters.pydantic_ai.changes import changed_request, with_settings
from agentsim.adapters.pydantic_ai.messages import (
    hosted_names,
    prompt,
    read,
    settings_of,
    text_in,
    write,
)
from agentsim.adapters.pydantic_ai.model_names import model_named

OnText = Callable[[str], None]


def gated(model: Model, run: AgentRun) -> Model:
    """Put the gate inside any fallback and the user's own wrappers, round the provider's model."""
    if not _has_outer_code(model):
        return GatedModel(model, run)
    if isinstance(model, FallbackModel):
        inner = _with_attribute(model, "models", [gated(each, run) for each in model.models])
    else:
        assert isinstance(model, WrapperModel)
        inner = _with_attribute(model, "wrapped", gated(model.wrapped, run))
    return _RedirectedModel(model, inner)


def _has_outer_code(model: Model) -> bool:
    if not isinstance(model, WrapperModel):
        return isinstance(model, FallbackModel)
    is_the_users = not type(model).__module__.startswith("pydantic_ai.")
    return is_the_users or _has_outer_code(model.wrapped)


def _with_attribute(model: Model, name: str, value: object) -> Model:
    """Return a view of `model` with one attribute replaced.

    The other attributes, such as a count of retries, stay shared with `model`.
    """
    kind: Any = type(type(model).__name__, (type(model),), {"__slots__": (name,)})
    clone: Model = object.__new__(kind)
    clone.__dict__ = vars(model)
    setattr(clone, name, value)
    return clone


class _NoDeadlineModel(WrapperModel):
    def _start_request_deadline(self, *_: Any, **__: Any) -> None:
        """Start none, as a pause would use it up. GatedModel starts one after the release."""


class _RedirectedModel(_NoDeadlineModel):
    """Looks like `wrapped` to the agent, but sends its requests to the model `to`."""

    def __init__(self, wrapped: Model, to: Model) -> None:
        super().__init__(wrapped)
        self._to = to

    async def request(self, *args: Any, **options: Any) -> ModelResponse:
        return await self._to.request(*args, **options)

    def request_stream(self, *args: Any, **options: Any) -> Any:
        return self._to.request_stream(*args, **options)


class GatedModel(_NoDeadlineModel):
    def __init__(self, wrapped: Model, run: AgentRun) -> None:
        super().__init__(wrapped)
        self._run = run

    async def request(
        self, messages: Any, model_settings: Any, model_request_parameters: Any
    ) -> ModelResponse:
        given = messages, model_settings, model_request_parameters

        async def ask(_: OnText) -> ModelResponse:
            model, sent = self._apply_changes(*given)
            deadline = start_request_deadline(model, model_settings, stream=False)
            with enforce_request_deadline(deadline):
                return await model.request(*sent)

        return await self._answer(ask, *given)

    @asynccontextmanager
    async def request_stream(
        self,
        messages: Any,
        model_settings: Any,
        model_request_parameters: Any,
        run_context: Any = None,
    ) -> AsyncGenerator[StreamedResponse]:
        given = messages, model_settings, model_request_parameters

        async def ask(show: OnText) -> ModelResponse:
            model, sent = self._apply_changes(*given)
            opened = model.request_stream(*sent, run_context)
            deadline = start_request_deadline(model, model_settings, stream=True)
            async with stream_under_deadline(deadline, opened) as stream:
                async for event in stream:
                    show(text_in(event))
            return stream.get()

        yield CompletedStreamedResponse(
            await self._answer(ask, *given),
            model_request_parameters=model_request_parameters,
            replay_events=True,
        )

    def _apply_changes(
        self, messages: Any, settings: Any, parameters: Any
    ) -> tuple[Model, tuple[Any, Any, Any]]:
        """Return the model and its arguments, with the user's changes applied."""
        change = override()
        other = change.model
        model = model_named(other, self.wrapped) if isinstance(other, str) else other
        sent = changed_request(messages, settings, parameters, change)
        return self.wrapped if model is None else model, sent

    async def _answer(
        self,
        ask: Callable[[OnText], Awaitable[ModelResponse]],
        messages: Any,
        model_settings: Any,
        parameters: Any,
    ) -> ModelResponse:
        run, model = self._run, self.wrapped
        tools = [
            (tool.name, tool.description, tool.parameters_json_schema)
            for tool in parameters.function_tools
        ]
        for name in hosted_names(parameters.native_tools):
            run.offers_hosted(name)
        settings = settings_of({**(model.settings or {}), **(model_settings or {})}, parameters)
        chat = run.chat(prompt(messages), run.specs(tools), model.model_name, settings)
        return write(
            *await run.model(
                chat,
                partial(ask, chat.stream),
                read,
                applies="all",
                with_settings=with_settings,
                model_types=(Model, str),
            )
        )
