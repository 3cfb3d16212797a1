"""A Pydantic AI model behind the gate. Fallbacks and retrying wrappers stay outside it."""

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

from agentsim.adapters.common.runs import AgentRun
from agentsim.adapters.common.survey import may_catch
from agentsim.adapters.pydantic_ai.messages import (
    hosted_names,
    prompt,
    read,
    settings_of,
    text_in,
    with_instructions,
    write,
)
from agentsim.adapters.pydantic_ai.model_names import model_named
from agentsim.engine.branch import changed

Show = Callable[[str], None]


def gated(model: Model, run: AgentRun, is_handled: bool = False) -> Model:
    if not _handles_failures(model):
        return GatedModel(model, run, is_handled)
    if isinstance(model, FallbackModel):
        inner = _with(model, "models", [gated(each, run, True) for each in model.models])
    else:
        assert isinstance(model, WrapperModel)
        inner = _with(model, "wrapped", gated(model.wrapped, run, True))
    return _Redirected(model, inner)


def _handles_failures(model: Model) -> bool:
    if not isinstance(model, WrapperModel):
        return isinstance(model, FallbackModel)
    return may_catch([type(model).request]) or _handles_failures(model.wrapped)


def _with(model: Model, name: str, value: object) -> Model:
    """`model` with one attribute of its own. The rest, such as a count of retries, are shared."""
    kind: Any = type(type(model).__name__, (type(model),), {"__slots__": (name,)})
    twin: Model = object.__new__(kind)
    twin.__dict__ = vars(model)
    setattr(twin, name, value)
    return twin


class _Untimed(WrapperModel):
    def _start_request_deadline(self, *_: Any, **__: Any) -> None:
        """A pause must not use it up, so it starts when the provider's model is asked."""


class _Redirected(_Untimed):
    def __init__(self, wrapped: Model, to: Model) -> None:
        super().__init__(wrapped)
        self._to = to

    async def request(self, *args: Any, **options: Any) -> ModelResponse:
        return await self._to.request(*args, **options)

    def request_stream(self, *args: Any, **options: Any) -> Any:
        return self._to.request_stream(*args, **options)


class GatedModel(_Untimed):
    def __init__(self, wrapped: Model, run: AgentRun, is_handled: bool) -> None:
        super().__init__(wrapped)
        self._run, self._is_handled = run, is_handled

    async def request(
        self, messages: Any, model_settings: Any, model_request_parameters: Any
    ) -> ModelResponse:
        given = messages, model_settings, model_request_parameters

        async def ask(_: Show) -> ModelResponse:
            model, sent = self._as_changed(*given)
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

        async def ask(show: Show) -> ModelResponse:
            model, sent = self._as_changed(*given)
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

    def _as_changed(
        self, messages: Any, settings: Any, parameters: Any
    ) -> tuple[Model, tuple[Any, Any, Any]]:
        text, other = changed()
        if text is not None:
            messages, parameters = with_instructions(messages, parameters, text)
        model = model_named(other, self.wrapped) if isinstance(other, str) else other
        return self.wrapped if model is None else model, (messages, settings, parameters)

    async def _answer(
        self,
        ask: Callable[[Show], Awaitable[ModelResponse]],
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
                is_handled=self._is_handled,
                kinds=(Model, str),
            )
        )
