// One message of the conversation, and the divider that a compaction leaves.

import { fill, h } from "./dom.js";
import { count, dotted, moment, percent, range, shrinkage } from "./format.js";
import { chip } from "./widgets.js";

const ROLES = { user: "User", assistant: "Assistant", system: "System", tool: "Tool" };

export const roleName = (role) => ROLES[role] ?? role[0].toUpperCase() + role.slice(1);

export function messageElement(message, { pin, inspect, expand }) {
  const { role, text, position } = message;
  const button = (kind, label, act) =>
    h(`button.quiet.${kind}`, { onclick: () => act(message) }, label);
  const element = h(
    "li.message",
    { tabindex: -1, "data-position": position },
    h(
      "header.row",
      h("strong.clipped", dotted(roleName(role), message.name)),
      h("span.figure", { title: message.created_at && moment(message.created_at) }, `#${position}`),
      message.pinned && chip("task", "pinned"),
      message.attachments.map((kind) => chip("system", kind)),
      h("span.fate"),
      h(
        "span.actions",
        role === "assistant" && button("inspect", "Inspect prompt", inspect),
        message.id &&
          role !== "command" &&
          button("pin.writes", message.pinned ? "Unpin" : "Pin", pin),
      ),
    ),
    text && h(role === "tool" ? "pre.text" : "div.text", text),
    message.calls.map((call) => h("pre.text", h("strong", call.name), ` ${call.arguments}`)),
    message.clipped && button("expand", "Show all", expand),
  );
  element.classList.toggle("user", role === "user");
  return element;
}

/** Says on a message what became of it in a call. With no receipt, it says nothing. */
export function showFate(element, position, receipt) {
  const span = receipt?.spans.find(({ stop }) => position < stop);
  const isRecalled = receipt?.recalled.some((item) => item.position === position);
  if (span) element.dataset.tone = isRecalled ? "recalled" : span.fate;
  else delete element.dataset.tone;
  fill(
    element.querySelector(".fate"),
    span && [chip(span.fate), isRecalled && chip("recalled"), h("span.clipped.muted", span.reason)],
  );
}

export function dividerElement({ report, summary }) {
  const { start, stop, model, retention } = report;
  const about = dotted(
    count(stop - start, "message"),
    `${report.strategy} (${report.reason})`,
    model && `summary by ${model}`,
    retention != null && `${percent(retention)} of names and numbers kept`,
    report.created_at && moment(report.created_at),
  );
  const unsummarised = "No summary was written. The messages stay in the log, and can be recalled.";
  return h(
    "li",
    h(
      "details.divider",
      { tone: "summary" },
      h("summary", h("span.chip.opens", `Compacted ${range(start, stop)} · ${shrinkage(report)}`)),
      h("div.card.stack", h("p.muted.small", about), h("div.text", summary || unsummarised)),
    ),
  );
}
