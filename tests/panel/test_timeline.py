"""What the timeline's rows say: the step, who answered, what reached outside, and a search."""

import pytest

from agentsim import Agent, HumanModel, Reply, ScriptedModel, Simulator, adapt, call, one_of
from agentsim.demos import SCENARIOS, support_agent


def reading(rows):
    return [(row.get("step"), row["label"]) for row in rows]


def echoing(connect, value):
    def echo():
        return value

    remote = connect(Agent(ScriptedModel([call("echo"), "Done."]), tools=[echo]))
    remote.ask("say", text="Go.")
    remote.ask("run")
    return remote


@pytest.mark.parametrize("name", SCENARIOS)
def test_every_step_has_a_row(connect, name):
    remote = connect(SCENARIOS[name].agent(), seed=1)
    remote.ask("say", text=SCENARIOS[name].message)
    remote.ask("run")
    steps = {row["step"] for row in remote.rows() if "step" in row}
    assert steps == set(range(1, remote.screen["travel"]["end"]))


def test_a_model_call_has_one_row_whether_it_speaks_or_asks_or_both(connect):
    replies = [[call("a"), call("b")], Reply("Once more.", calls=[call("a", n=1)]), "Done."]
    sim = Simulator(Agent(ScriptedModel(replies)))
    sim.run("Go.")
    remote = connect(sim.cell())
    rows = [row for row in remote.rows() if row["label"] != "error"]
    assert reading(rows) == [
        (None, "user"),
        *[(1, "model"), (2, "call"), (3, "call")],
        *[(4, "reply"), (5, "call")],
        (6, "reply"),
    ]
    assert rows[1]["text"] == "asks for a, b"
    found = remote.ask("inspect_step", step=1, more=False)
    assert (found["model_step"], found["values"][0][0]) == (1, "Asked for")
    remote.ask("set_filter", show="model", tool="", search="")
    assert [row["step"] for row in remote.rows()] == [1, 4, 6]


def test_an_output_says_who_gave_it(connect):
    mocks = {"track_parcel": one_of(outage=ConnectionError("down"), late={"status": "late"})}
    remote = connect(Simulator(support_agent()).cell(mocks=mocks))
    remote.ask("say", text="Where is my order A17?")
    remote.step(4)
    assert (
        "answered by the mock “outage”" in remote.ask("inspect_step", step=4, more=False)["facts"]
    )
    remote.step()
    remote.ask("answer_tool", call=6, text="ConnectionError: down", is_error=True)
    remote.step(2)
    answers = {row["step"]: (row["label"], row.get("who")) for row in remote.rows()[1:]}
    assert [answers[step] for step in (2, 4, 6, 8)] == [
        ("real tool", None),
        ("error", "◆ outage"),
        ("error", "by hand"),
        ("blocked", None),
    ]
    remote.ask("go_to", at=4)
    remote.ask("choose_mock", tool="track_parcel", name="late")
    remote.step()
    assert (remote.rows()[-1]["label"], remote.rows()[-1]["who"]) == ("mocked", "late")


def test_a_typed_reply_is_yours_and_an_edit_leaves_the_model_its_own(connect, shop):
    remote = connect(Agent(HumanModel(), tools=support_agent().tools))
    remote.ask("say", text="Hello.")
    remote.ask("answer_model", call=1, text="", tools=["find_order"], arguments=["{}"])
    assert remote.rows()[1]["marks"] == ["by hand"]
    assert "written by you" in remote.ask("inspect_step", step=1, more=False)["facts"]
    shop.step()
    shop.ask("edit_arguments", call=2, text='{"order_id": "B42"}')
    assert [row.get("marks") for row in shop.rows()] == [None, None, ["by hand"]]


def test_what_reached_outside_is_on_its_calls_row_also_after_back(connect, tmp_path):
    def note():
        for name in "abc":
            (tmp_path / name).write_text("x")

    remote = connect(Agent(ScriptedModel([call("note"), "Done."]), tools=[note]))
    remote.ask("say", text="Go.")
    remote.step(3)
    outside = remote.rows()[2]["outside"]
    assert (outside["first"][0]["kind"], outside["more"]) == ("file", 1)
    listed = remote.ask("inspect_row", row=2, more=False)["outside"]["first"]
    assert [effect["target"] for effect in listed] == list(remote.cell.effects.target)
    remote.ask("back")
    assert remote.rows()[2]["outside"] == outside
    assert reading(remote.search(str(tmp_path / "c"))) == [(2, "call")]
    remote.ask("back")
    assert remote.rows() == []


def test_what_a_program_does_between_its_calls_is_shown_too(connect, tmp_path):
    def ping():
        return "pong"

    def main(text):
        (tmp_path / "before").write_text("x")
        ping()
        (tmp_path / "after").write_text("x")

    remote = connect(adapt(main, tools=[ping]))
    remote.ask("say", text="Go.")
    remote.ask("run")
    (before,), (after,) = remote.rows()[1]["outside"]["first"], remote.screen["outside"]["first"]
    assert [before["target"], after["target"]] == list(remote.cell.effects.target)


def test_the_card_that_hit_a_breakpoint_says_so(connect):
    remote = connect(
        Agent(ScriptedModel([[call("a"), call("find_order")]]), tools=support_agent().tools)
    )
    remote.ask("break_before", tool="find_order", on=True)
    remote.ask("say", text="Go.")
    remote.ask("run")
    held = [step for step, card in remote.screen["cards"].items() if "breakpoint" in card]
    assert held == ["3"]


@pytest.mark.parametrize(
    "typed",
    ["page: 400", '"page": 400', "PAGE:400", 'who: "Ann"', "who: Ann", 'say "hi" now', r"c:\tmp"],
)
def test_a_search_finds_a_value_as_details_prints_it(connect, typed):
    value = {"page": 400, "who": "Ann", "text": 'say "hi"\nnow', "path": "c:\\tmp"}
    assert reading(echoing(connect, value).search(typed)) == [(2, "real tool")]


def test_a_search_is_no_pattern_and_a_step_is_the_one_shown(connect):
    remote = echoing(connect, {"page": 400})
    for typed in ("page: 401", "p.ge", "(", "\\" * 60, "step 400"):
        assert remote.search(typed) == [], typed
    assert reading(remote.search("step 1")) == [(1, "model")]


def test_a_row_shows_the_stretch_that_matches(connect):
    (row,) = echoing(connect, "hay " * 500 + "a needle in it").search("needle")
    assert row["text"] == "…y hay a needle in it"


def test_switching_twice_comes_back(shop):
    shop.step()
    for output in ("red", "blue"):
        shop.ask("go_to", at=2)
        shop.ask("answer_tool", call=2, text=output, is_error=False)
    for output in ("red", "blue", "red", "blue"):
        shop.ask("switch_branch", index=int(shop.screen["branch_left"]))
        assert shop.rows()[-1]["text"] == output


def test_only_a_program_with_something_to_show_has_its_tab(connect, shop):
    shop.step(2)
    printing = connect(adapt(lambda text: print(text)))
    printing.ask("say", text="Hello.")
    assert (shop.screen["has_program"], printing.screen["has_program"]) == (False, True)
    assert not echoing(connect, 1).screen["has_program"]


def test_a_secret_in_what_was_reached_is_in_no_row_and_no_file(connect, tmp_path, monkeypatch):
    monkeypatch.setenv("SHOP_API_KEY", key := "k3y" + "Zq7x" * 6)

    def note():
        (tmp_path / key).write_text("x")
        return "hay " * 50 + key

    remote = connect(Agent(ScriptedModel([call("note"), "Done."]), tools=[note]))
    remote.ask("say", text="Go.")
    remote.ask("run")
    assert remote.ask("inspect_row", row=2, more=False)["outside"]
    remote.search(key[-4:])
    remote.cell.to_html(page := tmp_path / "run.html")
    assert key[3:11] not in "".join(remote.received) + page.read_text()
