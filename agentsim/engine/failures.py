"""Keeping the failures of models, to recognise one that comes back out of the agent's code."""

from agentsim.engine.call import Call, FunctionCall, ModelCall
from agentsim.engine.outages import causes_of, is_outage


class ModelFailures:
    def __init__(self) -> None:
        self.to_retry: set[int] = set()
        """The pending model calls whose failures have ended the code that waited for them."""
        self.outages: dict[tuple[str, int], tuple[int, BaseException]] = {}
        """By agent and turn: the provider's failure that no later call has made up for, and the
        last step that had been given out by then."""
        # These two are of the current turn, by the exception's id.
        self._raised: dict[int, tuple[BaseException, ModelCall]] = {}
        self._let_out: dict[int, tuple[BaseException, FunctionCall]] = {}

    def start_turn(self) -> None:
        self._raised, self._let_out = {}, {}

    def note_raised(self, call: ModelCall, error: BaseException) -> None:
        self._raised[id(error)] = error, call

    def note_let_out(self, call: FunctionCall, error: BaseException) -> None:
        """Note that a tool has failed because a model inside it did."""
        self._let_out[id(error)] = error, call
        call.actor.unanswered_failures.append(error)

    def note_outcome(self, call: ModelCall, error: BaseException | None, last_step: int) -> None:
        """The agent may swallow an outage. Only a reply to a later call of its own undoes that."""
        asker = call.agent, call.request.turn
        if error is not None and is_outage(error):
            self.outages[asker] = last_step, error
        elif error is None and asker in self.outages and call.step > self.outages[asker][0]:
            del self.outages[asker]

    def include(self, error: BaseException | None) -> bool:
        """Return whether `error` is, or comes of, what a model of this turn has raised."""
        return any(id(e) in self._raised or id(e) in self._let_out for e in causes_of(error))

    def call_behind(self, error: BaseException | None) -> ModelCall | None:
        """Return the model call whose failure led to `error`. Of several attempts, the last."""
        causes = (self._raised[id(e)][1] for e in causes_of(error) if id(e) in self._raised)
        if (cause := next(causes, None)) is None:
            return None
        attempts = (call for _, call in self._raised.values() if _asker(call) == _asker(cause))
        return max(attempts, key=lambda call: call.step)

    def unanswered(self) -> list[BaseException]:
        """Return those that tools have let out, where the agent has asked for nothing since."""
        return [e for e, call in self._let_out.values() if e in call.actor.unanswered_failures]


def _asker(call: Call) -> tuple[object, ...]:
    return call.parent, call.agent, call.conversation
