"""What must hold of every imported run."""

import io

from agentsim import Simulator, load
from agentsim.formats import native


def of_kind(run, kind):
    return [event for event in run.events if event.kind == kind]


def calls(run):
    return of_kind(run, "function_call")


def outputs(run):
    return of_kind(run, "function_call_output")


def said(run):
    return [(event.agent, event.text) for event in of_kind(run, "message")]


def assert_keeps_the_rules(run):
    """The rules at the top of agentsim/log/events.py."""
    requested, answered, latest, turn, previous = {}, set(), 0, 0, None
    for event in run.events:
        if event.kind == "repeat_detected":
            assert event.step in requested
            continue
        turn += event.kind == "message" and event.agent == "user" and event.depth == 0
        assert event.turn == turn
        assert event.depth == (0 if event.parent is None else requested[event.parent].depth + 1)
        if event.model_step is not None and event.model_step != previous:
            latest += 1
            assert event.model_step == latest
        if event.kind == "function_call":
            latest += 1
            assert event.step == latest
            assert event.call_id
            requested[event.step] = event
        elif event.kind == "function_call_output":
            call = requested[event.step]
            assert event.step not in answered
            assert (event.tool, event.call_id) == (call.tool, call.call_id)
            assert (event.agent, event.parent, event.source) == (call.agent, call.parent, "real")
            answered.add(event.step)
        else:
            assert event.step == (event.model_step or latest + 1)
        previous = event.model_step


def assert_survives_saving(run):
    saved = b"".join(native.lines(native.Run(run.events, run.metadata)))
    again = load(io.BytesIO(saved))
    assert again.events == run.events
    assert again.metadata == run.metadata


def exchanges(run):
    """Each call's tool, arguments, output and failure, once `run` has passed every check."""
    assert_keeps_the_rules(run)
    assert_survives_saving(run)
    assert_replays(run)
    answers = {output.step: (output.output, output.is_error) for output in outputs(run)}
    return [(call.tool, call.arguments, *answers.get(call.step, ())) for call in calls(run)]


def assert_replays(run):
    with Simulator.replay(run) as sim:
        sim.run(max_steps=None)
        assert sim.status == "idle"
        assert not sim.pending
        assert len(calls(sim)) == len(calls(run))
        assert len(outputs(sim)) == len(outputs(run))
        assert sim.diff(run).empty
