// Memory search.

import { request } from "./api.js";
import { $, fill, h, onSearch } from "./dom.js";
import { dotted, moment } from "./format.js";
import { ask, chip, complain, empty, load } from "./widgets.js";

const MOST = 50;

let scope = {};

/** `userId` is whose memories to show, and `onDeleted` is called when one goes. */
export function setMemoryScope(given) {
  scope = given;
}

export function loadMemories() {
  const query = $("memory-query").value.trim() || null;
  const options = { query: { query, user_id: scope.userId, limit: MOST } };
  const whose = scope.userId == null ? "the tenant" : scope.userId;
  const none = query
    ? empty("No memory matches")
    : empty(
        "No memories",
        `Facts stored for ${whose} appear here. A search also finds shared ones.`,
      );
  const caption = query ? "Best match first" : `The newest memories of ${whose}`;
  const show = (found) =>
    fill(
      $("memories"),
      found.length ? h("div.stack", h("p.muted.small", caption), found.map(card)) : none,
    );
  load($("memories"), () => request("GET", query ? "memories/search" : "memories", options), show);
}

function card(memory) {
  const { score, user_id: owner } = memory;
  const about = dotted(
    moment(memory.updated_at),
    memory.agent_id,
    score != null && `score ${score.toFixed(2)}`,
  );
  const mayDelete = scope.isOperator || owner != null;
  return h(
    "div.card.stack",
    h("p.text", memory.content),
    h(
      "div.row",
      owner == null ? chip("system", "shared") : chip("memory", owner),
      h("span.clipped.muted.small", about),
      mayDelete && h("button.quiet.danger.writes", { onclick: () => remove(memory) }, "Delete"),
    ),
  );
}

async function remove(memory) {
  const text = h("p.text", memory.content.slice(0, 300));
  if (!(await ask("Delete this memory for good?", text, { action: "Delete", danger: true })))
    return;
  await request("DELETE", `memories/${encodeURIComponent(memory.memory_id)}`).catch(complain);
  loadMemories();
  scope.onDeleted();
}

onSearch($("memory-query"), loadMemories);
