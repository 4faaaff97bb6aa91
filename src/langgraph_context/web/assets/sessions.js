// The session picker.

import { request } from "./api.js";
import { $, fill, h, walkable } from "./dom.js";
import { ago, count, dotted } from "./format.js";
import { chip, complain, empty, load } from "./widgets.js";

const PAGE = 50;
const list = $("sessions");

let sessions = [];
let next = null;
let chosen = null;

export const addressOf = (id) => `#${new URLSearchParams({ thread: id })}`;
export const newestSession = () => sessions[0];

/** Reads the first page again, and keeps any later ones that were loaded. */
export function loadSessions(options) {
  const show = (page) => {
    const fresh = new Set(page.sessions.map((session) => session.thread_id));
    const older = sessions.length > PAGE && page.next ? sessions : [];
    next = older.length ? next : page.next;
    sessions = [...page.sessions, ...older.filter((session) => !fresh.has(session.thread_id))];
    draw();
  };
  return load(list, () => request("GET", "sessions", { query: { limit: PAGE } }), show, options);
}

export function markChosen(id) {
  chosen = id;
  draw();
}

async function loadMore() {
  const page = await request("GET", "sessions", { query: { limit: PAGE, after: next } });
  const known = new Set(sessions.map((session) => session.thread_id));
  sessions.push(...page.sessions.filter((session) => !known.has(session.thread_id)));
  next = page.next;
  draw();
}

function matching() {
  const wanted = $("filter").value.trim().toLowerCase();
  const text = (s) => `${s.title} ${s.thread_id} ${s.user_id ?? ""}`.toLowerCase();
  return sessions.filter((session) => text(session).includes(wanted));
}

function draw() {
  const focused = list.contains(document.activeElement) && document.activeElement.hash;
  const links = matching().map(link);
  const nothing = sessions.length
    ? empty("No match", "Press Enter to open a session with exactly this id.")
    : empty("No sessions");
  const more =
    next && h("button.quiet", { onclick: () => loadMore().catch(complain) }, "Show more");
  fill(list, links.length ? links : nothing, more);
  // The list is one stop for Tab, and the arrow keys move within it.
  (links.find((each) => each.ariaCurrent === "true") ?? links[0])?.removeAttribute("tabindex");
  links.find((each) => each.hash === focused)?.focus({ preventScroll: true });
}

function link(session) {
  const id = session.thread_id;
  const about = dotted(
    session.user_id,
    count(session.messages, "message"),
    ago(session.last_active),
  );
  return h(
    "a",
    { href: addressOf(id), title: id, tabindex: -1, "aria-current": String(id === chosen) },
    h("div.clipped", { dir: "auto" }, session.title || id),
    h(
      "div.row",
      h("span.clipped.muted.small", about),
      session.status !== "finished" && chip("warning", session.status),
    ),
  );
}

walkable(list, "a");
$("filter").addEventListener("input", draw);
$("filter-form").addEventListener("submit", (event) => {
  event.preventDefault();
  const typed = $("filter").value.trim();
  const id = sessions.some((s) => s.thread_id === typed) ? typed : matching()[0]?.thread_id;
  if (id || typed) location.hash = addressOf(id ?? typed);
});
