"""Resolves `model="a name"` to a model. `common/model_names.py` states the rules."""

from typing import Any

from langchain.chat_models import base, init_chat_model

from agentsim.adapters.common.model_names import family, is_on_public_server, name_field

# These serve only their own models, so a bare name of another maker's cannot be meant for them.
_MAKERS = ("anthropic", "google", "openai")


def model_named(name: str, own: Any) -> Any:
    provider = own._get_ls_params().get("ls_provider", "")
    if _is_another_providers(name, provider) and is_on_public_server(own, provider):
        return init_chat_model(name)
    fields = [f for f in ("model_name", "model", "model_id") if f in type(own).model_fields]
    # On Azure it may have only a deployment, which the transport changes to match the name.
    field = fields[0] if getattr(own, "deployment_name", None) else name_field(own, *fields)
    if field is None:
        return init_chat_model(name)
    prefix, _, rest = name.partition(":")
    is_own_prefix = prefix in base._BUILTIN_PROVIDERS and family(prefix) == family(provider)
    model = own.model_copy(update={field: rest if rest and is_own_prefix else name})
    model.profile = model._resolve_model_profile()
    # ChatAnthropic fills in the most that its model can write, which another model may refuse.
    old, new = ((each.profile or {}).get("max_output_tokens") for each in (own, model))
    if old and new and getattr(own, "max_tokens", None) == old:
        model.max_tokens = new
    return model


def _is_another_providers(name: str, provider: str) -> bool:
    prefix, _, rest = name.partition(":")
    if rest and prefix in base._BUILTIN_PROVIDERS:
        return prefix != provider
    maker = base._attempt_infer_model_provider(name)
    return maker is not None and family(provider) in _MAKERS and family(maker) != family(provider)
