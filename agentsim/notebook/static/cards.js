// A card for each call that is pending or running, and the ways to answer it.

import { button, count, fill, h, keyedList, select, setAttribute, setText, show } from "./dom.js";
import { formSlot, readingHint, textBox } from "./forms.js";
import { bringIntoView } from "./pages.js";

function answerTool(app, slot, call, isError) {
  const box = textBox(
    isError ? "Error message" : "Output",
    isError ? "the service did not answer" : "",
  );
  slot.open({
    label: isError ? "Fail this call" : "Answer this call",
    fields: box,
    extra: readingHint(box, () => isError).element,
    verb: isError ? "Send error" : "Send output",
    submit: () => app.ask("answer_tool", { call, text: box.value, is_error: isError }),
  });
  box.select();
}

async function editArguments(app, slot, call) {
  const box = textBox("Arguments", await app.ask("read_arguments", { call }));
  slot.open({
    label: "Edit the arguments",
    fields: box,
    extra: h("span.muted", "As if the model had sent these."),
    verb: "Apply",
    submit: () => app.ask("edit_arguments", { call, text: box.value }),
  });
}

async function answerModel(app, slot, call, focus) {
  const blanks = new Map(await app.ask("callable_tools", { call }));
  const reply = textBox("Reply", "", { placeholder: "Reply to the user, call tools, or both" });
  const calls = h("div.calls");
  const names = [...blanks.keys()].map((name) => [name, name]);
  const adder = select("Add a tool call", [["", "Add a tool call…"], ...names], (tool) => {
    if (!tool) return;
    const box = textBox(`Arguments for ${tool}`, blanks.get(tool), { "data-tool": tool });
    const drop = () => {
      adder.focus();
      line.remove();
    };
    const remove = button("Remove", drop, { kind: "quiet", "aria-label": `Remove ${tool}` });
    const line = h("div", h("div.actions", h("b", `→ ${tool}`), remove), box);
    calls.append(line);
    adder.value = "";
    box.focus();
  });
  slot.open({
    label: "Answer as the model",
    fields: [reply, calls],
    extra: blanks.size > 0 && adder,
    verb: "Send reply",
    focus,
    submit() {
      const boxes = [...calls.querySelectorAll("textarea")];
      return app.ask("answer_model", {
        call,
        text: reply.value,
        tools: boxes.map((box) => box.dataset.tool),
        arguments: boxes.map((box) => box.value),
      });
    },
  });
}

function reject(app, slot, call) {
  const box = textBox("Why not", "", { placeholder: "For the model. It may be left empty." });
  const submit = () => app.ask("decide", { call, approved: false, reason: box.value });
  slot.open({ label: "Reject this call", fields: box, verb: "Send rejection", submit });
}

/** Counts on from the seconds that the kernel last gave, for as long as it is in the page. */
function stopwatch() {
  const element = h("span.muted", { role: "timer", "aria-label": "Running for" });
  let timer;
  return {
    element,
    set(seconds) {
      clearInterval(timer);
      if (seconds == null) return;
      const began = performance.now() - seconds * 1000;
      const tick = () => {
        const whole = Math.floor((performance.now() - began) / 1000);
        setText(element, whole ? `${whole} s` : "");
      };
      tick();
      timer = setInterval(() => (element.isConnected ? tick() : clearInterval(timer)), 500);
    },
  };
}

function card(app, first, call) {
  const slot = formSlot(app);
  const release = button("", () => app.act("step", { call }));
  const others = first.tool
    ? [
        button("Edit arguments", () => app.attempt(() => editArguments(app, slot, call))),
        button("Answer", () => answerTool(app, slot, call, false)),
        button("Fail", () => answerTool(app, slot, call, true)),
      ]
    : [
        button("Answer", () => app.attempt(() => answerModel(app, slot, call, true))),
        button("What it sees", () => app.inspectChat(call)),
      ];
  const decisions = [
    button("Approve", () => app.act("decide", { call, approved: true, reason: "" })),
    button("Reject", () => reject(app, slot, call)),
  ];
  const [line, stream, clock] = [h("div.headline"), h("div.stream"), stopwatch()];
  const actions = h("div.actions", release, decisions, others);
  const label = `Step ${call}: ${first.tool ?? "the model"}`;
  const element = h(
    "div.card",
    { role: "group", "aria-label": label },
    line,
    stream,
    actions,
    slot.element,
  );
  let wasByHand = false;

  return {
    element,
    update(item) {
      const pending = item.state === "pending";
      // If the call has gone before its tools are listed, there is nothing left to answer.
      if (item.by === "hand" && !item.tool && !wasByHand) {
        wasByHand = true;
        answerModel(app, slot, call, false).catch(() => {});
      }
      setAttribute(element, "data-state", item.state);
      element.toggleAttribute("data-held", Boolean(item.breakpoint));
      fill(
        line,
        h("span.step", String(call)),
        h(
          "span.content",
          { title: item.arguments },
          item.depth && item.tool && h("span.muted", `↳ ${item.agent} `),
          h("b", item.tool ?? "Model"),
          " ",
          item.tool ? h("span.data", item.arguments) : h("span.muted", `of ${item.agent}`),
        ),
        item.breakpoint && h("span.tag.held", { title: item.breakpoint }, "● breakpoint"),
        pending
          ? item.outlook && h("span.tag", { "data-by": item.by }, item.outlook)
          : [
              item.retries > 0 && h("span.tag", { "data-by": "error" }, `retry ${item.retries}`),
              clock.element,
              h("span.tag.working", "running"),
            ],
      );
      clock.set(pending ? null : item.seconds);
      for (const each of decisions) show(each, item.approval);
      for (const each of others.slice(1)) show(each, !item.approval);
      setText(stream, (item.depth && item.streamed?.slice(-300)) || "");
      setText(release, item.failed ? "Try again" : "Run call");
      show(release, item.by !== "hand");
      show(actions, pending);
      show(slot.element, pending);
    },
  };
}

export function cards(app) {
  const [list, more] = [h("div.cardlist"), h("div.muted")];
  const update = keyedList(list, (item, step) => card(app, item, Number(step)));
  const element = h("div.cards", { role: "region", "aria-label": "Pending calls" }, list, more);
  return {
    element,
    draw(screen, old) {
      if (screen.cards === old.cards && screen.more_cards === old.more_cards) return;
      // In another run, a step may be another call. If it is not, what was typed for it stays.
      const isAlike = ([step, { tool, agent }]) =>
        old.cards?.[step]?.tool === tool && old.cards?.[step]?.agent === agent;
      if (screen.run !== old.run) {
        update(Object.fromEntries(Object.entries(screen.cards).filter(isAlike)));
      }
      update(screen.cards);
      setText(more, screen.more_cards ? `and ${count(screen.more_cards, "more call")}` : "");
      show(element, list.firstChild);
      const isNewlyHeld = ([step, { breakpoint }]) => breakpoint && !old.cards?.[step]?.breakpoint;
      const held = Object.entries(screen.cards).findIndex(isNewlyHeld);
      if (held >= 0) bringIntoView(element, list.children[held]);
    },
  };
}
