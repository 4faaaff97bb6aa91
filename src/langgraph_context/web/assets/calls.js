// The recent model calls, and the choice of one.

import { $, fill, h } from "./dom.js";
import { ago, dotted, number } from "./format.js";
import { receiptElements } from "./receipt.js";
import { empty, load, sections } from "./widgets.js";

const panel = $("calls");

export class Calls {
  /** Oldest first. */
  #calls = [];
  #chosen = null;
  /** Until an older call is chosen, each new one takes the last one's place. */
  #followsNewest = true;
  #picker = h("div");
  #detail = h("div", { id: "call" });

  constructor(thread, conversation) {
    this.thread = thread;
    this.conversation = conversation;
    fill(panel);
  }

  refresh() {
    const show = (calls) => {
      this.#calls = calls.reverse();
      const kept = !this.#followsNewest && calls.find((call) => call.id === this.#chosen?.id);
      const chosen = kept || calls.findLast((call) => !call.is_nested) || calls.at(-1);
      if (!chosen) return this.#showNone();
      if (!this.#picker.isConnected) fill(panel, this.#picker, this.#detail);
      this.#show(chosen);
    };
    load(panel, () => this.thread.get("/calls"), show, { quietly: panel.hasChildNodes() });
  }

  /** Chooses the call that a reply answered, and says whether that is still stored. */
  chooseFor(position) {
    const call = this.#calls.findLast((each) => each.length === position && !each.is_nested);
    this.#choose(call);
    return Boolean(call);
  }

  step(by) {
    this.#choose(this.#calls[this.#calls.indexOf(this.#chosen) + by]);
  }

  /** Reads the chosen call again, as the thread's messages are no longer what they were. */
  recheck() {
    if (this.#chosen) this.#show(this.#chosen, true);
    else this.refresh();
  }

  #choose(call) {
    if (!call) return;
    this.#followsNewest = call === this.#calls.at(-1);
    this.#show(call);
  }

  #show(call, again = false) {
    const isNew = call.id !== this.#chosen?.id;
    this.#chosen = call;
    this.#drawPicker();
    if (!isNew && !again) return;
    const show = (stored) => {
      const goTo = stored.matches_log && ((position) => this.conversation.goTo(position));
      fill(this.#detail, receiptElements(stored, goTo));
      this.conversation.showFates(stored.matches_log ? stored.receipt : null);
    };
    load(this.#detail, () => this.thread.get(`/calls/${call.id}`), show);
  }

  #showNone() {
    this.#chosen = null;
    const text = "The next call on this thread will appear here, unless receipts are switched off.";
    fill(panel, empty("No model call is stored", text));
    this.conversation.showFates(null);
  }

  #drawPicker() {
    const calls = this.#calls;
    const at = calls.indexOf(this.#chosen);
    const focused =
      this.#picker.contains(document.activeElement) && document.activeElement.ariaLabel;
    const onchange = (event) => this.#choose(calls[event.target.selectedIndex]);
    const stepper = (by, label, sign) =>
      h(
        "button",
        { "aria-label": label, disabled: !calls[at + by], onclick: () => this.step(by) },
        sign,
      );
    fill(
      this.#picker,
      h(
        "div.chart",
        { "aria-hidden": "true" },
        calls.map((call) => this.#column(call)),
      ),
      h(
        "div.row",
        stepper(-1, "Earlier call", "‹"),
        h(
          "select",
          { "aria-label": "Model call", onchange },
          calls.map((call, index) => h("option", { selected: index === at }, labelOf(call))),
        ),
        stepper(1, "Later call", "›"),
      ),
    );
    if (focused) {
      const same = this.#picker.querySelector(`[aria-label="${focused}"]:enabled`);
      (same ?? this.#picker.querySelector("select")).focus();
    }
  }

  #column(call) {
    const tallest = Math.max(...this.#calls.map((each) => each.token_usage.total));
    const height = (tokens) => ({ height: `${(86 * tokens) / tallest}%` });
    const tokens = `${number(call.token_usage.total)} tokens`;
    const title = dotted(
      `#${call.length}`,
      tokens,
      call.compacted && "compacted",
      ago(call.created_at),
    );
    const column = h(
      "div",
      { title, onclick: () => this.#choose(call) },
      sections(call.token_usage).map(([tone, size]) => h("span", { tone, style: height(size) })),
    );
    column.classList.toggle("chosen", call === this.#chosen);
    column.classList.toggle("compacted", call.compacted);
    return column;
  }
}

function labelOf(call) {
  const which = call.is_nested ? `Sub-agent ${call.agent}` : `Reply #${call.length}`;
  return dotted(which, call.degraded && "degraded", call.request.slice(0, 60));
}
