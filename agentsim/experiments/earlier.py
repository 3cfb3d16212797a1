"""Carrying on a run that was cut off, so that it is not thrown away and drawn again."""

from collections import defaultdict

from agentsim.log.events import starts_turn
from agentsim.log.replies import Reply
from agentsim.log.requests import Comparer, Request, requests_of
from agentsim.log.tree import Tree, reply_of
from agentsim.recording import Recording


class EarlierReplies:
    """What the models answered in `run`, from step `first_step` on. Each reply is given once."""

    def __init__(self, run: Recording, first_step: int) -> None:
        replies = {step: n.reply for step, n in Tree(run.events).models.items() if n.replied}
        replies |= {e.step: reply_of(e, []) for e in run.events if starts_turn(e) and e.model_step}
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
