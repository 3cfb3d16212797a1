"""Giving a model call the text, the settings or the model that a fork has asked for."""

from functools import partial

from agentsim.engine.call import ModelCall
from agentsim.engine.changes import Changes, Override
from agentsim.engine.targets import ByHand
from agentsim.errors import UsageError
from agentsim.log.secret_fields import without_secrets
from agentsim.log.values import capture
from agentsim.providers.settings import with_settings
from agentsim.runtime.attempts import ask_model


def apply_override(changes: Changes, call: ModelCall) -> None:
    """Change `call`, which has its step, if any of `changes` is for it."""
    request, target = call.request, call.target
    if (override := changes.apply(request, target.own_instructions)) is None:
        return
    if (model := override.model) is not None and not isinstance(model, target.model_types):
        if not callable(model):
            raise UsageError(
                f"{call.agent!r} cannot use {model!r:.80} as its model. Give one of agentsim's, "
                "such as a function of the chat, or one of its own framework's."
            )
        replies = (message.get("role") == "assistant" for message in request.messages)
        request.position = request.position or sum(replies)
        request.settings = without_secrets(capture(getattr(model, "options", {})))
        call.target = target = target._replace(own_model=model, with_settings=with_settings)
    if override.settings:
        request.settings = without_secrets(
            target.with_settings(request.settings, override.settings)
        )
    give_override(call, override)


def give_override(call: ModelCall, override: Override) -> None:
    """Have `call` send its request as that now is."""
    call.override, call.chat = override, call.request.chat()
    if (model := call.target.own_model) is not None:
        run = None if isinstance(model, ByHand) else partial(ask_model, model, call.chat)
        call.target = call.target._replace(run=run, run_failing=None, run_probe=None)


def check_it_was_sent(call: ModelCall) -> None:
    """Refuse a reply if part of the override was left to an HTTP request, and none was made."""
    override, target = call.override, call.target
    if call.has_sent_override or target.own_model is not None or target.applies == "all":
        return
    if override.settings or (override.changes_text and target.applies == "nothing"):
        raise UsageError(
            f"The change did not reach the model of {call.agent!r} at step {call.step}. It can "
            "only be put into a request to a provider's API, and that model sent none."
        )
