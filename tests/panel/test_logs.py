"""Logs as a choice in a cell's toggles."""

import json

from agentsim import Simulator, from_logs, played_by
from tests.suites.orders import PAY, A, B, agent_that


def test_each_tool_is_switched_between_the_logs_and_itself(connect):
    with Simulator(agent_that(A, PAY)) as log:
        log.mocks.update(find="open", pay="paid")
        log.run("Go.")
    mocks = from_logs(log, missing=played_by(lambda chat: "lost"))
    remote = connect(Simulator(agent_that(A, B, PAY, PAY)).cell("logs", mocks=mocks))
    toggles = [(t["key"], t["options"], t["chosen"]) for t in remote.screen["tools"].values()]
    assert toggles == [("find", ["logs"], "logs"), ("pay", ["logs"], "logs")]
    assert remote.ask("read_mock", tool="pay")["name"] == "custom"

    remote.ask("choose_mock", tool="pay", name=None)
    assert remote.tool("pay")["answer"] == "the real tool"
    assert "cell.mocks.choose('pay', None)" in remote.ask("python")["text"]
    remote.ask("say", text="Go.")
    remote.step(6)
    remote.ask("choose_mock", tool="pay", name="logs")
    remote.step(2)
    assert list(remote.cell.timeline.output.dropna()) == ["open", "lost", "real", "paid"]
    shown = json.dumps(remote.rows())
    assert (shown.count("from run 0"), shown.count("made up")) == (2, 1)
