"""Describes what a search has found, in a few sentences that claim no more than that."""

from collections.abc import Sequence

from agentsim.experiments.blaming.outcomes import Mistake, commonest, in_words, tools_in
from agentsim.experiments.blaming.pieces import Pieces
from agentsim.experiments.blaming.respondents import Respondent
from agentsim.experiments.blaming.search import Evidence, Group, Tried
from agentsim.experiments.blaming.sources import where
from agentsim.log.replies import Reply
from agentsim.log.values import shorten
from agentsim.views.summary import counted

_MOST_QUOTED = 3


def strongest_first(named: Sequence[Tried], mistake: Mistake) -> list[Tried]:
    """Where the evidence is alike, to go on to another tool is the more telling change."""

    def strength(tried: Tried) -> tuple[float, bool]:
        goes_on = bool(tools_in(tried.instead) - tools_in(mistake.reply))
        return tried.count("right") / len(tried.asked), goes_on

    return sorted(named, key=strength, reverse=True)


def describe_findings(
    found: Evidence, pieces: Pieces, mistake: Mistake, stopped: str | None
) -> str:
    whole, did = found.whole, in_words(Reply(mistake.reply.text, mistake.calls))
    times = f"{whole.count('same')} of {len(whole.asked)}"
    if found.recurs is None:
        return f"{stopped} before it was known whether step {mistake.step} happens again."
    if not found.recurs:
        usual = commonest([each.answer for each in whole.asked])
        return (
            f"Step {mistake.step} does not happen again, or too seldom to explain: in {times} "
            f"replies to the same request. Mostly the model {in_words(usual)}. For a failure by "
            "chance, use find_cause."
        )
    sentences = [_describe_group(tried, pieces) for tried in strongest_first(found.named, mistake)]
    if not sentences and found.is_complete:
        sentences.append(
            f"No piece of the request explains it: none of its {len(pieces):,} misleads the model. "
            "A rule may be missing, so try one with instructions=."
        )
    sentences.append(f"With the whole request, the model {did} or the like in {times} replies.")
    for tried in found.needed[:_MOST_QUOTED]:
        quoted, instead = _quoted(tried.group, pieces), in_words(tried.instead)
        sentences.append(f"The task seems to need {quoted}: without that, it {instead}.")
    if found.unsteady:
        sentences.append(
            f"Leaving out {counted(len(found.unsteady), 'piece')} more changed the reply, but not "
            "against other backgrounds: the model may be brittle here."
        )
    if found.failures:
        sentences.append(
            f"{counted(len(found.failures), 'request')} got no reply. The first "
            f"{in_words(found.failures[0])}."
        )
    if not found.is_complete:
        what = "every piece was ruled out" if found.named else "a piece could be named"
        sentences.append(f"{stopped or 'The search ended'} before {what}.")
        sentences += _describe_suspects(found.suspects, pieces)
    return " ".join(sentences)


def _describe_group(tried: Tried, pieces: Pieces) -> str:
    quoted, without = _quoted(tried.group, pieces), "Without it"
    if len(tried.group) > 1:
        without = "Each is enough. Without " + ("both" if len(tried.group) == 2 else "them all")
    times = f"{tried.count('same')} of {len(tried.asked)}"
    return f"{quoted}. {without}: {times}, and it {in_words(tried.instead)}."


def _describe_suspects(suspects: Sequence[int], pieces: Pieces) -> list[str]:
    if len(suspects) > _MOST_QUOTED:
        return [f"It had narrowed the {len(pieces):,} pieces down to {len(suspects):,}."]
    return (
        [f"Suspected, and not confirmed: {_quoted(Group(suspects), pieces)}."] if suspects else []
    )


def _quoted(group: Group, pieces: Pieces) -> str:
    quotes = (f'"{shorten(pieces.texts[p], 200)}", in {where(pieces, p)}' for p in sorted(group))
    return ", and ".join(quotes)


def describe_request(respondent: Respondent) -> list[str]:
    """Say how the request that was asked may differ from what the model had then."""
    request, sentences = respondent.request, []
    if not request.exact:
        sentences.append(
            "The request was pieced together from the log, which does not hold it, so it may lack "
            "instructions and the descriptions of tools. Give agent= to have those."
        )
    if not respondent.is_as_logged:
        sentences.append("The request is the one that the agent makes today, not the logged one.")
    is_continued = any(map(request.settings.get, ("previous_response_id", "conversation_id")))
    if is_continued and not any(message.get("role") == "assistant" for message in request.messages):
        sentences.append("Earlier messages are on the provider's server, and were not tried.")
    return sentences
