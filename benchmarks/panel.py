"""What a step costs the browser: bytes, and the time from a click to the paint that shows it.

    python -m benchmarks.panel

The yardstick is a bare ipywidgets button that updates a label, in the same JupyterLab page.
Clicks on each take turns, so that a busy machine slows them alike.
The target is at most twice the button's time for Step, and twice Step's for Back.

Then the mouse drags the scrubber over a long run. A move's lag is the time from the browser's
event to the first paint of a timeline that is at least that far on. The first moves wait while
the page reads the run, so they are the worst.
"""

import os
import shutil
import statistics
import tempfile
import time

from tests.browser.harness import browser, serve

SIZES = (100, 10_000)
WARM_UP, CLICKS = 4, 30
DRAGGED_EVENTS, MOVES, MOVES_A_SECOND = 2000, 120, 60

SETUP = """
import ipywidgets
from agentsim import Agent, Simulator, call

def count(n: int):
    return {"n": n}

def with_events(events):
    sim = Simulator(Agent(lambda chat: call("count", n=chat.position), tools=[count]))
    sim.run("Count.", max_steps=events - 1)
    return sim
"""
LONG_PYDANTIC_AI = """
import pydantic_ai as pai
from pydantic_ai.models.function import FunctionModel
from agentsim import adapt

async def play(messages, info):
    return pai.ModelResponse([pai.ToolCallPart("count", {"n": len(messages)})])

limits = pai.UsageLimits(request_limit=None)
long = Simulator(adapt(pai.Agent(FunctionModel(play), tools=[count]), usage_limits=limits))
long.run("Count.", max_steps=400)
long
"""
BARE = """
button, label = ipywidgets.Button(description="Step"), ipywidgets.Label("0")
button.on_click(lambda _: setattr(label, "value", str(int(label.value) + 1)))
ipywidgets.HBox([button, label])
"""
# A message posted from an animation frame is handled once that frame has been painted.
CLICK_TO_PAINT = """async (output, label) => {
    const button = [...output.querySelectorAll("button")].find((b) => b.textContent === label);
    const result = output.querySelector(".as-rows, .widget-label");
    const painted = () => new Promise((resolve) => requestAnimationFrame(() => {
        const channel = new MessageChannel();
        channel.port1.onmessage = resolve;
        channel.port2.postMessage(null);
    }));
    // An agent that is still catching up would slow the next click.
    const behind = () => output.querySelector(".as-waiting:not([hidden])");
    output.scrollIntoView({ block: "center" });
    // Let the page settle, and click at no fixed point of a frame.
    await new Promise((resolve) => setTimeout(resolve, 150 + Math.random() * 17));
    const changed = new Promise((resolve) => {
        const observer = new MutationObserver(() => resolve(observer.disconnect()));
        observer.observe(result, { childList: true, characterData: true, subtree: true });
    });
    const start = performance.now();
    button.click();
    await changed;
    await painted();
    const took = performance.now() - start;
    await new Promise((resolve) => setTimeout(resolve, 100));  // for what the kernel sends after
    while (behind()) await new Promise((resolve) => setTimeout(resolve, 50));
    return took;
}"""
# The hand only moves left, so a paint answers every move to its step or a later one.
WATCH_DRAG = """(output) => {
    const slider = output.querySelector(".as-scrubber input");
    const seen = (window.drag = { lags: [], frames: 0, waiting: [] });
    slider.addEventListener("input", (event) => {
        seen.waiting.push([slider.valueAsNumber, event.timeStamp]);
    });
    let painted = Infinity;
    new MutationObserver(() => requestAnimationFrame(() => {
        const step = Number(output.querySelector(".as-rows > :last-child .as-step").textContent);
        if (step >= painted) return;
        painted = step;
        const channel = new MessageChannel();
        channel.port1.onmessage = () => {
            seen.frames++;
            // At a model call, the last row is that of the step before.
            while (seen.waiting[0]?.[0] >= step) {
                seen.lags.push(performance.now() - seen.waiting.shift()[1]);
            }
        };
        channel.port2.postMessage(null);
    })).observe(output.querySelector(".as-rows"), { childList: true });
}"""


def drag(tab, index):
    """Drag from the end of a run to near its start. Returns the lags, frames and seconds."""
    output, mouse = tab.output(index), tab.page.mouse
    slider = output.get_by_role("slider", name="Position in the run")
    slider.evaluate("(slider) => slider.scrollIntoView({ block: 'center' })")
    box = slider.bounding_box()
    start, height = box["x"] + box["width"] - 8, box["y"] + box["height"] / 2
    output.evaluate(WATCH_DRAG)
    mouse.move(start, height)
    mouse.down()
    began = time.monotonic()
    for move in range(1, MOVES + 1):
        time.sleep(max(0, began + move / MOVES_A_SECOND - time.monotonic()))
        mouse.move(start - 0.9 * box["width"] * move / MOVES, height)
    seconds = time.monotonic() - began  # Each move waits for the page, so it may take longer.
    tab.page.wait_for_function("drag.waiting.length === 0")
    seen = tab.page.evaluate("drag")
    mouse.up()
    return seen["lags"], seen["frames"], seconds


def measure(tab, names):
    """`names` maps each to its cell, and the button to click there."""
    received = []
    devtools = tab.page.context.new_cdp_session(tab.page)
    devtools.on("Network.webSocketFrameReceived", lambda e: received.append(_size(e["response"])))
    devtools.send("Network.enable")
    times, sizes = {name: [] for name in names}, {name: [] for name in names}
    for click in range(WARM_UP + CLICKS):
        for name, (index, label) in names.items():
            received.clear()
            took = tab.output(index).evaluate(CLICK_TO_PAINT, label)
            if click >= WARM_UP:
                times[name].append(took)
                sizes[name].append(sum(received))
    return times, sizes


def _size(frame):
    data = frame["payloadData"]
    return len(data.encode()) if frame["opcode"] == 1 else len(data) * 3 // 4  # binary is base64


def main():
    chromium = os.environ.get("AGENTSIM_CHROMIUM") or shutil.which("chromium")
    if chromium is None:
        raise SystemExit("This needs Chromium on PATH, or its path in AGENTSIM_CHROMIUM.")
    cells = {"bare button": BARE} | {f"panel, {n:,} events": f"with_events({n})" for n in SIZES}
    clicks = {name: (index, "Step") for index, name in enumerate(cells, 1)}
    clicks |= {f"{label} at round 200": (len(cells) + 1, label) for label in ("Step", "Back")}
    dragged = f"with_events({DRAGGED_EVENTS})"
    with (
        tempfile.TemporaryDirectory() as folder,
        serve("lab", folder) as server,
        browser(chromium) as chrome,
        server.open(chrome, [SETUP, *cells.values(), LONG_PYDANTIC_AI, dragged]) as tab,
    ):
        tab.run_all()
        tab.output(1).get_by_role("button").wait_for()
        tab.panel(len(SIZES) + 1).wait_for()
        times, sizes = measure(tab, clicks)
        lags, frames, seconds = drag(tab, len(cells) + 2)

    bare = statistics.median(times["bare button"])
    print(f"{CLICKS} clicks each\n{'':22} median ms   90th ms   x bare   bytes a click")
    for name in clicks:
        median, slow = statistics.median(times[name]), statistics.quantiles(times[name], n=10)[-1]
        size = statistics.median(sizes[name])
        print(f"{name:22} {median:9.1f} {slow:9.1f} {median / bare:8.2f} {size:15,.0f}")
    print(
        f"\nA drag over {DRAGGED_EVENTS:,} events: {len(lags)} moves in {seconds:.1f} s, "
        f"{frames} frames drawn.\nThe timeline lags by {statistics.median(lags):.0f} ms "
        f"({statistics.median(lags) / bare:.2f} x bare), and at worst by {max(lags):.0f} ms."
    )


if __name__ == "__main__":
    main()
