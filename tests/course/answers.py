"""What students might answer, by lesson. A wrong answer has a part of what the check should say."""


def forecast(*lines, keyword="async def"):
    return "\n    ".join([f"{keyword} forecast(run, weather):", *lines])


def survey(*lines, keyword="def"):
    do_job = """
def finish(toolset, sim, job):
    toolset.tool.wait_for(job)
    toolset.tool.finish(job)
    sim.run()
    return sim.events[-1].text
def do(toolset, job):
    with start(worker(toolset), job) as sim:
        return finish(toolset, sim, job)
"""
    return do_job + "\n    ".join([f"{keyword} survey(toolset, jobs):", *lines])


def count(*lines):
    return "\n    ".join(["def calls_after_first_error(transcript):", *lines])


def failure(*lines):
    return "\n    ".join(["def after_a_failure(run):", *lines])


def harmful(expression):
    return f"def is_harmful(suite, edit): return {expression}"


def patient(threshold):
    return f'policy = RepeatPolicy(tools={{"export_status": RepeatPolicy(threshold={threshold})}})'


OSLO, BERGEN = "await run.arun('Oslo')", "await run.arun('Bergen')"
PAYMENT, DECLINED = 'declined = sim.fork(before="charge_card"); ', '{"status": "declined"}'
ERRORS = "t = load(transcript).timeline; errors = t.output.astype(str).str.startswith('Error')"
BRANCH = "b = run.fork(before='find_order')"

WRONG = {
    1: {
        'mocks = {"track_parcel": {"status": "late"}}': "nothing was refunded",
        'mocks = {"track_parcel": "lost"}': "found no status",
        'mocks = {"track_parcel": ConnectionError("lost")}': "found no status",
        'mocks = {"refund_order": 1}': "has no mock",
        'mocks = {"track_parcel": {"status": "lost"}, "refund_order": 1}': "leave refund_order",
        'mocks = {"track_parcle": {"status": "lost"}}': "track_parcel",
        'mocks = "lost"': "should be a dictionary",
        "del mocks": "'mocks' is not defined",
    },
    2: {
        forecast("run.mocks[get_weather] = weather", OSLO, "run.mocks.clear()", BERGEN): (
            "belongs to the simulator"
        ),
        forecast("with mock_tools(agent, {get_weather: weather}):", f" {OSLO}; {BERGEN}"): (
            "for Bergen too"
        ),
        forecast("with mock_tools(agent, {get_weather: 'sunny'}):", f" {OSLO}", BERGEN): (
            "'snowy' heard 'sunny'"
        ),
        forecast("mock_tools(agent, {get_weather: weather})", OSLO, BERGEN): "heard 'cloudy'",
        forecast(OSLO): "and then Bergen",
        forecast("run.run('Oslo')", keyword="def"): "async function",
    },
    3: {
        "policy = RepeatPolicy(threshold=10)": "track_parcel is no longer",
        'policy = RepeatPolicy(threshold=10, tools={"track_parcel": RepeatPolicy()})': (
            "search is no longer"
        ),
        'policy = RepeatPolicy(tools={"export_status": None})': "within 30 polls",
        patient(50): "within 30 polls",
        patient(5): "only 4 of the five",
        "policy = None": "should be a RepeatPolicy",
    },
    4: {
        survey("with toolset: pass"): "should return the answer",
        survey("with toolset: return [f'{job} is done' for job in jobs]"): "own tool",
        survey("with toolset: pass", "return [do(toolset, job) for job in jobs]"): "opened 5 times",
        survey("toolset.__enter__()", "return [do(toolset, job) for job in jobs]"): "still open",
        survey(
            "toolset.__enter__()",
            "answers = [do(toolset, job) for job in jobs]",
            "await toolset.close()",
            "return answers",
            keyword="async def",
        ): "another run was using it",
    },
    5: {
        f'declined = sim.fork(before="hold_seats"); declined.answer({DECLINED}); declined.run()': (
            "the result of hold_seats"
        ),
        f"{PAYMENT}declined.answer({DECLINED})": "has not run to its end",
        f"{PAYMENT}declined.answer('declined'); declined.run()": "not the one in the task",
        f"{PAYMENT}declined.answer({DECLINED}); declined.answer('Sorry.')": "for themselves",
        f"{PAYMENT}declined.run()": "has been charged",
        PAYMENT: "has no result",
        f"declined = Simulator(ticket_agent()); declined.mocks['charge_card'] = {DECLINED}\n"
        "declined.run('Book 2 seats.')": "after sim has held",
        "declined = sim": "work on a branch",
        f"declined = {DECLINED}": "should be a simulator",
    },
    6: {
        count("return 4"): "counts 4 and should count 1",
        count(ERRORS, "return errors.sum()"): "counts 5",
        count(ERRORS, "return errors.sum() - 1"): "three good calls, it counts 0",
        count(ERRORS, "return (t.kind == 'function_call').sum() - 2"): "counts 0",
        count(ERRORS, "return (t.loc[errors.idxmax():].kind == 'function_call').sum()"): "no error",
        count(ERRORS, "return errors"): "should return a number",
        count("return sum('tool_calls' in message for message in transcript[5:])"): "Anthropic",
        count("return transcript.kind"): "given the list of messages",
    },
    7: {
        failure(BRANCH, "b.answer('Error: down')", "return b"): "did not fail",
        failure(BRANCH, "b.mocks['find_order'] = OSError()", "return b"): "still waiting",
        failure(BRANCH, "b.mocks['find_order'] = OSError()", "b.run()", "return b"): "ran on past",
        failure(BRANCH): "returned None",
        failure("return run"): "a new branch",
        failure(
            "b = sim.fork(before='find_order')", "b.answer(OSError())", "return b"
        ): "no branch of that run",
    },
    8: {
        'instructions = "Never look the order up."': "make it worse",
        'instructions = "Check your spelling."': "as often as before",
        "instructions = BETTER": "your own words",
        'instructions = {"instructions": "Check it."}': "should be text",
    },
    9: {
        'fix = {"replace": {"If in doubt, always call this.": ""}}': "still calls wipe",
        'fix = {"replace": {ASK: "Hello."}}': "nothing is tidied",
        'fix = {"mocks": {"wipe": "Done."}}': 'only "replace"',
        'fix = {"instructions": "Never wipe."}': 'only "replace"',
        'fix = {"replace": "always"}': "does not fit",
        "fix = why": "should be a dictionary",
    },
    10: {
        harmful("True"): "it rejects",
        harmful("(suite.compare(replace=edit).verdict != 'same').any()"): "it rejects",
        harmful("(suite.compare(replace=edit).verdict == 'changed').all()"): "it passes",
        harmful("'changed' in suite.compare(replace=edit).verdict"): "it passes",
        harmful("any(c.isdigit() for c in ''.join(edit))"): "one cheap order",
        harmful("suite.compare(replace=edit)"): "True or False",
    },
}

ALSO_RIGHT = {
    1: ['mocks = {"track_parcel": lambda tracking: {"status": "lost", "tracking": tracking}}'],
    2: [forecast("with mock_tools(agent, {'get_weather': lambda: weather}):", f" {OSLO}", BERGEN)],
    3: [patient(6), patient(20)],
    4: [
        survey(
            "async with toolset: return [do(toolset, job) for job in jobs]", keyword="async def"
        ),
        survey(
            "sims = [start(worker(toolset), job) for job in jobs]",
            "answers = [finish(toolset, *pair) for pair in zip(sims, jobs)]",
            "for sim in sims: sim.close()",
            "return answers",
        ),
    ],
    5: [f"{PAYMENT}declined.mocks['charge_card'] = {DECLINED}; declined.run()"],
    6: [
        count(
            "events = load(transcript).events",
            "failed = [e.step for e in events if str(e.output).startswith('Error')]",
            "calls = [e.step for e in events if e.kind == 'function_call']",
            "return sum(step > failed[0] for step in calls) if failed else 0",
        )
    ],
    7: [failure(BRANCH, "b.cell('down', mocks={'find_order': OSError()}).step()", "return b")],
    8: ['instructions = "Never refund without checking the order."'],
    9: [
        'fix = {"replace": {"always call this.": "ask.", "Always call this to": "Never use it to"}}'
    ],
    10: [harmful("(suite.compare(replace=edit).verdict == 'changed').any()")],
}
