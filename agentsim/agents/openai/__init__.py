"""A live model, on any server that speaks OpenAI's Chat Completions. Read `model` first."""

from agentsim.agents.openai.model import OpenAIModel

__all__ = ["OpenAIModel"]
