// Building the page. A string only ever becomes a text node, so no message can be markup.

export const $ = (id) => document.getElementById(id);

/** h("p.muted", {title: "..."}, "text", child). The attributes may be left out. */
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes);
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (name === "style") Object.assign(element.style, value);
    else if (name === "tone") value && (element.dataset.tone = value);
    else if (typeof value === "function") element.addEventListener(name.slice(2), value);
    else if (value != null && value !== false) element.setAttribute(name, value);
  }
  return fill(element, ...children);
}

export function fill(element, ...children) {
  const present = children.flat(2).filter(Boolean);
  element.replaceChildren(...present.map((c) => (typeof c === "string" ? visible(c) : c)));
  return element;
}

/** Control characters become their pictures, and marks that reorder a line are spelled out. */
function visible(text) {
  return text
    .replace(/[\x00-\x08\x0b\x0c\x0e-\x1f]/g, (c) => String.fromCharCode(0x2400 + c.charCodeAt(0)))
    .replace(/[\u202a-\u202e\u2066-\u2069]/g, (c) => `\\u${c.charCodeAt(0).toString(16)}`);
}

/** Lets the arrow keys, j and k move through the items that a selector picks. */
export function walkable(container, selector) {
  container.addEventListener("keydown", (event) => {
    const step = { ArrowDown: 1, j: 1, ArrowUp: -1, k: -1 }[event.key];
    if (!step || event.target.matches("input, select, pre")) return;
    const items = [...container.querySelectorAll(selector)];
    const at = items.findIndex((item) => item.contains(event.target));
    const top = container.getBoundingClientRect().top;
    const firstInSight = items.find((item) => item.getBoundingClientRect().top >= top);
    (at < 0 ? firstInSight : items[at + step])?.focus();
    event.preventDefault();
  });
}

/** Calls `act` with a form's text when it is submitted, or when the typing pauses. */
export function onSearch(input, act) {
  let timer;
  const now = (isSubmitted) => {
    clearTimeout(timer);
    act(input.value.trim(), isSubmitted);
  };
  input.form.addEventListener("submit", (event) => {
    event.preventDefault();
    now(true);
  });
  input.addEventListener("input", () => {
    clearTimeout(timer);
    timer = setTimeout(now, 250, false);
  });
}
