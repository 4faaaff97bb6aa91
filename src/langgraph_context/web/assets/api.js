// Requests. Addresses are relative, so the page works under any prefix.

const TOKEN = `token:${location.pathname}`;

/** Moves a token from the address, where it would be copied with any link, into this tab. */
export function takeToken() {
  const fragment = new URLSearchParams(location.hash.slice(1));
  if (!fragment.has("token")) return false;
  sessionStorage.setItem(TOKEN, fragment.get("token"));
  fragment.delete("token");
  history.replaceState(null, "", `#${fragment}`);
  return true;
}

async function send(method, path, { query = {}, body, signal } = {}) {
  const given = Object.entries(query).filter(([, value]) => value != null);
  const token = sessionStorage.getItem(TOKEN);
  const headers = { "Content-Type": "application/json" };
  if (token) headers.Authorization = `Bearer ${token}`;
  const options = { method, headers, signal, body: body && JSON.stringify(body) };
  const response = await fetch(`${path}?${new URLSearchParams(given)}`, options).catch((error) => {
    throw signal?.aborted ? error : new Error("The server cannot be reached. Is it still running?");
  });
  if (response.ok) return response;
  const { detail } = await response.json().catch(() => ({}));
  const message = typeof detail === "string" ? detail : `The server answered ${response.status}.`;
  throw Object.assign(new Error(message), { status: response.status });
}

export async function request(method, path, options) {
  const response = await send(method, path, options);
  return response.status === 204 ? null : response.json();
}

/** The requests about one thread. Closing it abandons its reads, so no late answer is shown. */
export class Thread {
  #open = new AbortController();

  constructor(id) {
    this.id = id;
  }

  get isClosed() {
    return this.#open.signal.aborted;
  }

  close() {
    this.#open.abort();
  }

  get(path, query) {
    return request("GET", `sessions/-${path}`, this.#reading(query));
  }

  change(method, path, body, query) {
    return request(method, `sessions/-${path}`, { body, query: { id: this.id, ...query } });
  }

  /** Yields [name, data]. EventSource will not do, as it cannot send a token. */
  async *events() {
    // A browser allows a server six connections, which streams in hidden tabs would use up.
    const hidden = new AbortController();
    const signal = AbortSignal.any([this.#open.signal, hidden.signal]);
    document.addEventListener("visibilitychange", () => hidden.abort(), { signal, once: true });
    const response = await send("GET", "sessions/-/events", { ...this.#reading(), signal });
    const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
    let unread = "";
    for (let chunk; !(chunk = await reader.read()).done;) {
      const blocks = (unread + chunk.value).split("\n\n");
      unread = blocks.pop();
      for (const block of blocks) {
        const [, name, data] = block.match(/^event: (\w+)\ndata: (.*)$/) ?? [];
        if (name) yield [name, JSON.parse(data)];
      }
    }
  }

  #reading(query) {
    return { query: { id: this.id, ...query }, signal: this.#open.signal };
  }
}
