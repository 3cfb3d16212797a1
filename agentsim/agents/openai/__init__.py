"""A live model, on any server that speaks OpenAI's Chat Completions."""

from agentsim.agents.openai.model import OpenAIModel

__all__ = ["OpenAIModel"]
