"""Hooks that put ADK's model calls behind the gate, inside callbacks, plugins and fallbacks."""

from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Any

from google.adk.models import BaseLlm, FallbackModel
from google.adk.models.llm_request import LlmRequest
from google.adk.models.llm_response import LlmResponse

from agentsim.adapters.adk.changes import changed_request, with_settings
from agentsim.adapters.adk.messages import hosted_names, offered, prompt, read, settings_of, write
from agentsim.adapters.adk.model_names import model_named
from agentsim.adapters.common.runs import AgentRun, override


def call_model(
    run: AgentRun,
    original: Any,
    flow: Any,
    _: Any,
    context: Any,
    request: Any,
    *args: Any,
    **kw: Any,
) -> Any:
    # We replace ADK's generator, which has not started, because it allows only one attempt.
    async def responses() -> AsyncGenerator[LlmResponse]:
        run.acting(context.agent, context.agent.name)
        stream = context.run_config.streaming_mode.name == "SSE"
        llm = await flow._get_llm(context)
        async with aclosing(_generate(run, llm, request, stream)) as pieces:
            async for piece in pieces:
                yield piece

    return original(flow, responses(), context, request, *args, **kw)


def _generate(
    run: AgentRun, llm: BaseLlm, request: LlmRequest, stream: bool
) -> AsyncGenerator[LlmResponse]:
    if not isinstance(llm, FallbackModel):
        return _ask(run, llm, request, stream)
    candidates = [
        _GatedFallback(model=m.model, llm=m, run=run) for m in map(llm._delegate, llm.models)
    ]
    return llm.model_copy(update={"models": candidates}).generate_content_async(request, stream)


class _GatedFallback(BaseLlm):
    """Stands in for one model of a FallbackModel, so that each attempt is a call of its own."""

    llm: Any
    run: Any

    def generate_content_async(
        self, llm_request: LlmRequest, stream: bool = False
    ) -> AsyncGenerator[LlmResponse]:
        return _generate(self.run, self.llm, llm_request, stream)


def _apply_changes(llm: BaseLlm, request: LlmRequest) -> tuple[BaseLlm, LlmRequest]:
    """Return the model and the request, with the user's changes applied."""
    change = override()
    request = changed_request(request, change)
    if (other := change.model) is not None:
        llm = model_named(other, llm) if isinstance(other, str) else other
        request = request.model_copy(update={"model": llm.model})
    return llm, request


async def _ask(
    run: AgentRun, llm: BaseLlm, request: LlmRequest, stream: bool
) -> AsyncGenerator[LlmResponse]:
    for name in hosted_names(request):
        run.offers_hosted(name)
    specs = run.specs(offered(request))
    chat = run.chat(prompt(request), specs, request.model, settings_of(request))

    async def ask() -> list[LlmResponse]:
        pieces = []
        model, sent = _apply_changes(llm, request)
        async for piece in model.generate_content_async(sent, stream=stream):
            pieces.append(piece)
            for part in (piece.partial and piece.content and piece.content.parts) or ():
                chat.stream("" if part.thought else part.text or "")
        return pieces

    own = text if isinstance(text := getattr(run.owner, "instruction", None), str) else None
    reply, responses = await run.model(
        chat,
        ask,
        read,
        applies="all",
        with_settings=with_settings,
        model_types=(BaseLlm, str),
        own_instructions=own,
    )
    for response in write(reply, responses, request.model or ""):
        yield response
