"""agentsim's messages in the words of the panel.

A message's advice is written for code, such as "Finish it with run()". Here it comes to name the
control that does the same, or to say that only code can. Only whole phrases of ours are replaced,
and never inside quotes, so text from a user, a model or a tool stays as it is.
"""

import functools
import re

from agentsim.notebook.screen.patches import Data

_OFF = "real tools are switched off in this simulator's code"
_ONLY_CODE = "Only a change to the code can"
_MOCK_OR_ANSWER = "so give it a mock under Mocks, or press Answer on its card"

# In a phrase, {name} stands for a value that the message was given, such as a tool's name, and $
# for the message's end.
PHRASES = {
    # Stepping
    "Start a turn with say(text).": "Send a message to start a turn.",
    "Finish it with run(), or start again with reset().": (
        "Press Run to finish it, or Reset to start again."
    ),
    "To run it again, use reset().": "To run it again, press Reset.",
    "Wait for it, or stop() it, and then edit.": "Wait for it, or press Stop, and then edit.",
    "Paused after max_steps={count} calls.": "Paused after {count} calls.",
    "it needs approve() or reject()": "it needs an approval, so press Approve or Reject",
    "needs approve() or reject() first.": "needs an approval. Press Approve or Reject first.",
    "<step {step}, {agent} calls {what}> needs no approval. Use step() or answer().": (
        "Step {step} needs no approval. Press Step, or Answer on its card."
    ),
    "{step} is not pending. These are: <step {calls}>$": "Step {step} is no longer pending.",
    "<step {step}, {agent} calls {what}>": "step {step}, where {agent} calls {what}",
    "Add one, or give it with answer().": "Press Answer on the model's card to write one.",
    "the logs do not have this call, so answer it by hand or give missing=": (
        "the logs do not have this call, so press Answer on its card"
    ),
    # Real tools
    "it has no mock and allow_real is off, so mock it or answer it by hand": (
        f"it has no mock and {_OFF}, {_MOCK_OR_ANSWER}"
    ),
    "there is no real tool behind it, so mock it or answer it by hand": (
        f"there is no real tool behind it, {_MOCK_OR_ANSWER}"
    ),
    ", but allow_real is off.": f", but {_OFF}.",
    "allow_real=False cannot hold back": "Real tools may not run, but nothing can hold back",
    "To hold it, list it: {how}(..., tools={tools})": f"{_ONLY_CODE} hold it, by listing it",
    "To hold it, list it: adapt(function, tools=[...])": f"{_ONLY_CODE} hold it, by listing it",
    "To hold it, list it in tools=.": f"{_ONLY_CODE} hold it, by listing it among the tools.",
    # Going back
    "Go to a step before that tool's; or {cures} again with allow_effects={kinds}.": (
        f"Go to a step before that tool's. {_ONLY_CODE} let it happen again."
    ),
    "Move that into a function that is listed in tools=, {cures} with allow_effects={kinds}.": (
        f"Press Reset to start again. {_ONLY_CODE} let this run go back."
    ),
    "List it, in adapt(function, tools=[...]), {cures} with allow_effects=True.": (
        f"Go to a step before that tool's. {_ONLY_CODE} hold the tool, or let it run again."
    ),
    "If its tools change the program's own state, {cures} makes all of that anew.": (
        f"The program may keep state of its own between runs. {_ONLY_CODE} cure that."
    ),
    "in a tool that is listed in tools=.": "in one of its tools. That takes a change to its code.",
    "Make the agent again, and give it to a new Simulator or to sim.rewind(agent=...).": (
        "Run again the cells that make the agent and its simulator."
    ),
    # Transcripts
    "Replay it with model= or agent= to say more.": (
        f"Press Back to look through it. {_ONLY_CODE} carry it on with a live model."
    ),
    "Rewind, or replay with model= or agent= to carry on live.": (
        "Press Back to follow the recording again."
    ),
    "A replay with no agent has nothing to change. Give agent= too.": (
        f"A transcript has no agent to change. {_ONLY_CODE} give it one."
    ),
    "A recording cannot be run again by itself. Give agent=, or its Sandbox.": (
        f"A transcript has no agent to run again. {_ONLY_CODE} give it one."
    ),
    "MB. Use load() in code.": "MB. Only code can open a larger one.",
    # Changes
    "replace= has {text}, which is not in the request": "The text {text} is not in the request",
    "line breaks count: see run.request(step).": "line breaks count.",
    "so it cannot be asked again. Give model=.": "so it cannot be asked again.",
    "Give model= one of the framework's own model objects.": f"{_ONLY_CODE} offer another model.",
    "Start from an earlier step, or give a dict by the agent's name.": (
        "Start from an earlier step."
    ),
    "The variant {name} has no rate, as": "The change has no rate, as",
    # Experiments
    "was stopped. Mock the tool, or {cures}$": (
        "was stopped. Tick “Real tools may run”, or give it a mock under Mocks and run again."
    ),
    "it needs an approval, so give approve=": (
        "it needs an approval, which only code can give in an experiment"
    ),
    "Cut off after timeout={seconds} seconds": "Cut off after {seconds} seconds",
    "had not ended it after max_turns={count}.": "had not ended it by turn {count}.",
    "success= raised": "The check raised",
    "success= must return True or False,": "The check must say True or False,",
    "no call is pending. Give a user's message.": "no call is pending. Send a message first.",
    "Give that agent, or a Sandbox of the function.": f"{_ONLY_CODE} cure that.",
    "To raise it: adapt({options}).": f"{_ONLY_CODE} raise it.",
    "No step is the cause. Find the words behind {how}, or try changes with fixes=.": (
        "It is not bad luck at one step, so the cause may be in words that the model read."
    ),
    "{count} forks went right": "{count} new runs went right",
    "Of the forks from just before it,": "Of the new runs from just before it,",
    ": {count} of {runs}, and it": ", the mistake came in {count} of {runs} replies, and it",
    "Is it success=, or something": "Is it the check, or something",
    "success= says that this run succeeded,": "The check now says that this run is right,",
    "For a failure by chance, use find_cause.": (
        "It is a matter of chance, so try a clearer instruction under “Change one thing”."
    ),
    "so try one with instructions=.": "so try one under “Change one thing”.",
    " Give agent= to have those.": "",
    # Repeats
    "If they do not count, add that field to RepeatPolicy(ignore=...).": (
        f"{_ONLY_CODE} have that field ignored."
    ),
    "Fix it, or take it out of RepeatPolicy(rules=...).": (
        "Fix it in the code, or untick “Look for repeats” under Repeat guard."
    ),
    # Scripts
    "it has no {mark} in args=, and asked": "it has no {mark} among its arguments, and asked",
    "Give it a relative path, or give that path in args= or env=, {where}$": (
        f"{_ONLY_CODE} cure that, by giving it a relative path."
    ),
    "Move those out of it, or give a smaller one as folder=.": "Move those out of it.",
    "input() inside a tool cannot be held. Mock that tool, or answer it.": (
        f"A tool cannot ask for typed input here, {_MOCK_OR_ANSWER}."
    ),
    # Models and event loops
    'Leave it to the simulator to connect, or use Simulator(..., runner="nested").': (
        f"{_ONLY_CODE} cure that."
    ),
    "timed out (timeout={seconds} seconds).": "timed out after {seconds} seconds.",
    " For a local server that needs none, give base_url= and no api_key_env.": "",
    "Name the variable that has it in api_key_env.": f"{_ONLY_CODE} name the key's variable.",
    '(For objects bound to another event loop, use Simulator(..., runner="nested").)': (
        f"(An object is bound to another event loop. {_ONLY_CODE} cure that.)"
    ),
    "Make it inside the tool or the program, or for SQLite, connect with {option}.)": (
        f"{_ONLY_CODE} cure that.)"
    ),
}

_QUOTED = r"""(?<!\w)(?:'(?:[^'\\\n]|\\.)*'|"(?:[^"\\\n]|\\.)*")(?!\w)"""
_MESSAGES = (("status", "reason"), ("opened", "note"), ("repeat", "text"), ("loops", "text"))
_NUMBERS = ("step", "count", "runs", "seconds")


def _pattern(phrase: str) -> str:
    parts = re.split(r"\{(\w+)\}", phrase)
    pieces = [re.escape(part) for part in parts]
    for index in range(1, len(parts), 2):
        name = parts[index]
        pieces[index] = rf"(?P<{name}>{r'[0-9.e+-]{1,30}' if name in _NUMBERS else '.{1,400}?'})"
    return "".join(pieces).replace(r"\$", "$")


_RULES = [(re.compile(_pattern(phrase)), words) for phrase, words in PHRASES.items()]
_PHRASE_OR_QUOTE = re.compile(
    "|".join([*(re.sub(r"\(\?P<\w+>", "(?:", rule.pattern) for rule, _ in _RULES), _QUOTED])
)


@functools.lru_cache(maxsize=64)  # Each screen has the same few messages as the one before.
def for_clicks(text: str) -> str:
    """Return a message with its advice for code turned into advice for the panel."""
    return _PHRASE_OR_QUOTE.sub(_reworded, text)


def _reworded(found: re.Match[str]) -> str:
    for rule, words in _RULES:
        if match := rule.fullmatch(found[0]):
            return words.format(**match.groupdict())
    return found[0]


def screen_for_clicks(screen: Data) -> Data:
    """Return a screen whose reason and notes are worded for the panel."""
    worded = dict(screen)
    if screen.get("redefined"):
        worded["redefined"] = for_clicks(screen["redefined"])
    for part, field in _MESSAGES:
        if (data := screen.get(part)) and data.get(field):
            worded[part] = data | {field: for_clicks(data[field])}
    return worded
