"""Lets a run that was cut off carry on, so that it is not thrown away and drawn again."""

from collections import defaultdict

from agentsim.engine.playback.secrets import revealed_log
from agentsim.log.events import starts_turn
from agentsim.log.replies import Reply
from agentsim.log.requests import Comparer, Request, requests_of
from agentsim.log.tree import Tree, reply_of
from agentsim.recording import Recording


class EarlierReplies:
    """Holds the models' replies in `run` from `first_step` on, and gives each out once."""

    def __init__(self, run: Recording, first_step: int) -> None:
        events, hidden = revealed_log(run.events)
        replies = {
            step: node.reply
            for step, node in Tree(events).models.items()
            # A program is never handed a placeholder for a secret: the model is asked again.
            if node.replied and hidden.isdisjoint([step, *(c.step for c in node.calls)])
        }
        for said in filter(starts_turn, events):
            if said.model_step and said.step not in hidden:
                replies[said.step] = reply_of(said, [])
        self._comparer = Comparer()
        self._left = defaultdict[object, list[tuple[Request, Reply]]](list)
        for step, request in requests_of(run.events).items():
            if step >= first_step and step in replies:
                self._left[request.agent, request.messages.size].append((request, replies[step]))

    def take(self, request: Request) -> Reply | None:
        candidates = self._left[request.agent, request.messages.size]
        for index, (asked, _) in enumerate(candidates):
            if self._comparer.same(request, asked):
                return candidates.pop(index)[1]
        return None
