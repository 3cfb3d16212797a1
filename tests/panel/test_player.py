import asyncio
import threading

import pytest

from agentsim import (
    Agent,
    HumanModel,
    Player,
    Sandbox,
    ScriptedModel,
    Simulator,
    StateError,
    UsageError,
    call,
    mock_tools,
)
from agentsim.demos import SCENARIOS, support_agent
from agentsim.simulator.view import LiveRun
from tests.kit import WAIT, Latch, wait_until

LOST = {"status": "lost"}


def wait(job):
    return job.future.result(30)


def fast(controls):
    player = Player(controls)
    player.speed = 1000
    return player


@pytest.fixture
def sim():
    with Simulator(support_agent()) as sim:
        sim.say("Where is my order A17?")
        yield sim


@pytest.fixture(params=["play", "run"])
def go(request):
    return lambda player: wait(getattr(player, request.param)())


def test_it_goes_to_the_end_of_the_turn_with_its_own_cells_mocks(sim, go):
    sim.cell("other", mocks={"track_parcel": {"status": "found"}})
    player = fast(sim.cell("mine", mocks={"track_parcel": LOST}))
    with mock_tools("support", {"track_parcel": {"status": "in the block"}}):
        go(player)
    assert (sim.status, player.playing) == ("idle", False)
    assert "refunded" in sim.events[-1].text


@pytest.mark.parametrize(
    ("breakpoint_", "step", "reason"),
    [
        ({"tools": ["track_parcel"]}, 4, "step 4 calls track_parcel"),
        ({"tools": "support.track_parcel"}, 4, "step 4 calls track_parcel"),
        ({"error": True}, 5, "a tool failed"),
        ({"repeat": True}, 8, "step 8 is a repeat"),
    ],
)
def test_it_pauses_at_a_breakpoint_and_then_goes_past(sim, go, breakpoint_, step, reason):
    player = fast(sim)
    player.break_on(**breakpoint_)
    go(player)
    assert (sim.status, sim.pending[0].step) == ("paused", step)
    assert reason in sim.reason
    go(player)
    assert sim.pending[0].step == step + 2


def test_a_breakpoint_that_was_reached_by_stepping_does_not_hold(sim, go):
    player = fast(sim)
    player.break_on(tools=["find_order"])
    sim.step()
    go(player)
    assert sim.status == "aborted"


def test_players_of_one_simulator_share_their_dials_and_a_fork_does_not(sim):
    Player(sim.cell("a")).break_on(error=True)
    Player(sim.cell("a")).speed = 5
    assert (Player(sim.cell("b")).breakpoints.error, Player(sim).speed) == (True, 5)
    assert not Player(sim.fork()).breakpoints.error


def test_pause_lets_the_running_call_end(go):
    entered, finish = threading.Event(), threading.Event()

    def slow():
        entered.set()
        return finish.wait(30)

    with Simulator(Agent(ScriptedModel([call("slow"), "done"]), tools=[slow])) as sim:
        sim.say("go")
        player = fast(sim)
        job = player.play()
        assert entered.wait(30)
        assert player.playing
        wait(player.pause())
        assert not player.playing
        finish.set()
        wait(job)
        if sim.running:
            sim.step()
        assert (sim.events[-1].output, sim.pending[0].kind) == (True, "model")
        go(player)
        assert sim.status == "idle"


@pytest.mark.parametrize("ending", ["stop", "reset", "close"])
def test_whatever_halts_a_run_ends_a_slow_play(sim, ending):
    stepped = threading.Event()
    sim._core.settings.listeners.add(lambda: len(sim.events) > 1 and stepped.set())
    player = Player(sim)
    player.speed = 0.1
    job = player.play()
    assert stepped.wait(30)
    getattr(sim, ending)()
    wait(job)
    assert not player.playing
    assert all(event.kind != "function_call_output" for event in sim.events)


def test_parallel_calls_that_wait_for_each_other_both_get_their_turn(go):
    barrier = asyncio.Barrier(2)

    async def meet(side: str):
        await barrier.wait()
        return side

    model = ScriptedModel([[call("meet", side="a"), call("meet", side="b")], "met"])
    with Simulator(Agent(model, tools=[meet])) as sim:
        sim.say("go")
        go(fast(sim))
        assert sim.events[-1].text == "met"


def test_it_stops_where_a_person_must_answer(go):
    with Simulator(Agent(HumanModel())) as sim:
        sim.say("hello")
        go(fast(sim))
        assert sim.status == "paused"
        assert "you are the model" in sim.reason


def test_a_model_that_fails_is_not_tried_again_and_again(go):
    with Simulator(Agent(ScriptedModel([]))) as sim:
        sim.say("hello")
        go(fast(sim))
        assert [event.kind for event in sim.events] == ["message", "error"]
        assert sim.status == "failed"


def test_bad_settings_are_refused_and_change_nothing(sim, go):
    player = Player(sim)
    for speed in (0, -1, float("nan"), float("inf"), "2"):
        with pytest.raises(UsageError, match="calls a second"):
            player.speed = speed
    with pytest.raises(UsageError, match="Did you mean 'find_order'"):
        player.break_on(tools=["find_ordr"], error=True)
    assert (player.speed, player.breakpoints.error) == (2, False)
    sim.close()
    with pytest.raises(StateError, match="closed"):
        go(player)


def test_each_of_several_pending_calls_is_stopped_at_once(go):
    ran = []

    def book(what: str) -> str:
        ran.append(what)
        return "booked"

    model = ScriptedModel([[call("book", what="room"), call("book", what="train")], "Done."])
    with Simulator(Agent(model, tools=[book])) as sim:
        sim.say("Go.")
        sim.step()
        player = fast(sim)
        player.break_on(tools=[book])
        go(player)
        assert (ran, sim.reason) == ([], "Breakpoint: step 2 calls book.")
        go(player)
        assert (ran, sim.reason) == (["room"], "Breakpoint: step 3 calls book.")
        go(player)
        assert (ran, sim.status) == (["room", "train"], "idle")


def test_a_breakpoint_that_is_set_during_a_play_holds_a_call_that_is_already_pending():
    def look() -> str:
        player.break_on(tools=["pay"])
        return "seen"

    def pay() -> str:
        return "paid"

    model = ScriptedModel([[call("look"), call("pay")], "Done."])
    with Simulator(Agent(model, tools=[look, pay])) as sim:
        player = fast(sim)
        sim.say("Go.")
        wait(player.play())
        assert ([c.tool for c in sim.pending], sim.reason) == (
            ["pay"],
            "Breakpoint: step 3 calls pay.",
        )


class Trip:
    """A reply asks for a slow `train` and then for `room`, which has a breakpoint."""

    def __init__(self, connect, **options):
        self.train, self.rooms = Latch("train"), []

        def room(city: str) -> str:
            self.rooms.append(city)
            return "booked"

        model = ScriptedModel([[call("train"), call("room", city="Oslo")], "Done."])
        self.remote = connect(Agent(model, tools=[self.train.tool, room]), **options)
        self.cell = self.remote.cell
        self.remote.ask("set_speed", speed=1000.0)
        self.remote.ask("break_before", tool="room", on=True)
        self.remote.ask("say", text="Go.")

    @property
    def held(self):
        return {c.step: c.breakpoint for c in LiveRun(self.cell).open_calls if c.breakpoint}


AT_ROOM = {3: "Breakpoint: step 3 calls room."}


def test_a_breakpoint_shows_while_another_call_runs_and_then_run_passes_it(connect):
    trip = Trip(connect)
    trip.remote.start("run")
    trip.remote.wait_for(lambda screen: screen["status"].get("reason") == AT_ROOM[3])
    assert (trip.cell.status, trip.held, trip.rooms) == ("running", AT_ROOM, [])
    again = trip.remote.start("run")
    wait_until(trip.cell, lambda: trip.rooms and not trip.held)
    trip.train.finish()
    trip.remote.finish(again)
    assert (trip.cell.status, trip.cell.reason) == ("idle", None)


@pytest.mark.parametrize("first", ["run", "play"])
@pytest.mark.parametrize("second", ["run", "play"])
def test_a_click_from_before_a_breakpoint_showed_does_not_pass_it(connect, first, second):
    trip = Trip(connect)
    clicks = [trip.remote.start(first, seen=[])]
    trip.remote.wait_for(lambda screen: screen["status"].get("reason") == AT_ROOM[3])
    clicks.append(trip.remote.start(second, seen=[]))
    trip.train.finish()
    for click in clicks:
        trip.remote.finish(click)
    assert (trip.held, trip.rooms) == (AT_ROOM, [])


def test_two_runs_that_are_given_at_once_stop_at_the_same_breakpoint(sim):
    player = Player(sim)
    player.break_on(tools=["track_parcel"])
    for job in sim._core.portal.call(lambda: [player.run(), player.run()]):
        wait(job)
    assert sim.reason == "Breakpoint: step 4 calls track_parcel."


@pytest.mark.parametrize("button", ["run", "play"])
def test_a_breakpoint_behind_a_held_call_pauses(connect, button):
    trip = Trip(connect, allow_real=False)
    trip.cell.mocks["room"] = "mocked"
    trip.remote.step()
    assert trip.held == {}
    trip.remote.ask(button)
    assert (trip.held, len(trip.cell.pending)) == (AT_ROOM, 2)
    assert trip.cell.reason.startswith(f"{AT_ROOM[3]} Step 2 (train) stays pending")
    trip.remote.ask("break_before", tool="room", on=False)
    assert trip.held == {}


def test_a_run_that_follows_an_edit_at_once_runs_the_edited_call(connect):
    trip = Trip(connect)
    trip.train.finish()
    trip.remote.ask("run")
    trip.remote.start("edit_arguments", call=3, text='{"city": "Rome"}')
    trip.remote.ask("run")
    assert (trip.rooms, trip.cell.status) == (["Rome"], "idle")


def test_run_in_code_ignores_breakpoints_and_passes_none(connect):
    trip = Trip(connect)
    trip.cell.run(until="train")
    trip.train.finish()
    trip.cell.run(until="room")
    assert trip.train.ended.wait(WAIT)
    trip.remote.ask("run", seen=[])
    assert (trip.held, trip.rooms) == (AT_ROOM, [])
    trip.cell.run()
    assert (trip.rooms, trip.cell.status) == (["Oslo"], "idle")


def drawing():
    return Agent(lambda chat: str(chat.random.random()))


def draw(remote):
    remote.ask("say", text="Draw.")
    remote.step()
    return remote.cell.events[-1].text


def test_reset_draws_afresh_and_one_seed_gives_one_sequence(connect):
    def three(remote):
        return [(draw(remote), remote.ask("reset"))[0] for _ in range(3)]

    first, second = (three(connect(drawing(), seed=1)) for _ in range(2))
    assert (first, len(set(first))) == (second, 3)


@pytest.mark.parametrize("seed", [None, 1])
def test_reset_in_code_repeats_the_run_only_with_a_seed(connect, seed):
    remote = connect(drawing(), seed=seed)
    first = draw(remote)
    remote.cell.reset()
    assert (draw(remote) == first) == (seed is not None)


def test_back_and_step_repeat_the_draw(connect):
    remote = connect(drawing(), seed=1)
    remote.ask("reset")
    first = draw(remote)
    remote.start("back")
    remote.step()
    assert remote.cell.events[-1].text == first


def test_the_demo_that_fails_by_chance_also_succeeds_after_a_reset(connect):
    demo = SCENARIOS["refunds"]
    remote, verdicts = connect(Sandbox(demo.agent), seed=demo.seed), []
    for _ in range(8):
        remote.ask("say", text=demo.message)
        remote.ask("run")
        verdicts.append(demo.success(remote.cell))
        remote.ask("reset")
    assert (verdicts[0], set(verdicts)) == (False, {False, True})
