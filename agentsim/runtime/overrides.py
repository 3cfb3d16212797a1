"""Giving a model call the instructions or the model that a fork has asked for."""

from functools import partial

from agentsim.engine.call import ModelCall
from agentsim.engine.changes import Changes
from agentsim.engine.targets import ByHand
from agentsim.errors import UsageError
from agentsim.log.secret_fields import without_secrets
from agentsim.log.values import capture
from agentsim.runtime.threads import invoke


def apply_override(changes: Changes, call: ModelCall) -> None:
    """Change `call`, which has its step, if any of `changes` is for it."""
    request, target = call.request, call.target
    if (override := changes.apply(request, target.own_instructions)) is None:
        return
    call.override, model = override, override.model
    is_ours = model is not None and not isinstance(model, target.model_types)
    if is_ours and not callable(model):
        raise UsageError(
            f"{call.agent!r} cannot use {model!r:.80} as its model. Give one of agentsim's, such "
            "as a function of the chat, or one of its own framework's."
        )
    if is_ours:
        replies = (message.get("role") == "assistant" for message in request.messages)
        request.position = request.position or sum(replies)
        request.settings = without_secrets(capture(getattr(model, "options", {})))
    call.chat = request.chat()
    if (model := model if is_ours else target.own_model) is not None:
        run = None if isinstance(model, ByHand) else partial(invoke, model, call.chat)
        call.target = target._replace(run=run, run_failing=None)
