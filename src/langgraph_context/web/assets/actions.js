// Compacting and clearing.

import { fill, h } from "./dom.js";
import { count, shrinkage } from "./format.js";
import { ask, change, toast } from "./widgets.js";

const STRATEGIES = {
  "": "As configured",
  hybrid: "Summarise the old, keep the recent",
  summarize: "Summarise all before the current turn",
  truncate: "Keep the recent, with no summary",
};
const NOTHING = "There is nothing to compact.";

const outcome = (report) => `${count(report.stop - report.start, "message")}, ${shrinkage(report)}`;

export async function compact(thread) {
  const estimate = h("p.notice", { tone: "summary", role: "status" });
  const onchange = async () => {
    const strategy = choice.value;
    fill(estimate, "Estimating…");
    const text = await thread.get("/compact/estimate", { strategy: strategy || null }).then(
      (report) => (report.stop > report.start ? `About ${outcome(report)}.` : NOTHING),
      (error) => error.message,
    );
    if (choice.value === strategy) fill(estimate, text);
  };
  const options = Object.entries(STRATEGIES).map(([value, text]) => h("option", { value }, text));
  const choice = h("select", { name: "strategy", onchange }, options);
  onchange();
  const about = h("p", "Old messages leave the prompt. They stay in the log, and can be recalled.");
  const form = await ask("Compact now", [about, h("label", "Strategy", choice), estimate], {
    action: "Compact",
  });
  if (!form) return;
  toast("Compacting…", "summary", 60);
  const done = await change(thread, "POST", "/compact", { strategy: form.strategy || null });
  if (done)
    toast(done.result.stop > done.result.start ? `Compacted ${outcome(done.result)}.` : NOTHING);
}

export async function clear(thread) {
  const about = h(
    "p",
    "The thread starts afresh. A snapshot is taken first, so this can be undone.",
  );
  if (!(await ask("Clear this session?", about, { action: "Clear", danger: true }))) return;
  if (await change(thread, "POST", "/clear")) toast("Cleared.");
}
