// Following a thread's event stream, through hidden tabs and lost connections.

const pause = (seconds) => new Promise((resolve) => setTimeout(resolve, seconds * 1000));

const NOT_FOUND = 404;

/** Calls `on.status`, `on.event`, `on.lost` and `on.gone` until the thread is closed. */
export async function follow(thread, on) {
  for (let failures = 0; !thread.isClosed; failures += 1) {
    try {
      for await (const [name, data] of thread.events()) {
        if (thread.isClosed) return;
        if (name === "gone") return on.gone();
        if (name === "problem") throw new Error(data.detail);
        failures = 0;
        on[name]?.(data);
      }
    } catch (error) {
      if (thread.isClosed) return;
      if (error.status === NOT_FOUND) return on.gone();
      if (error.name !== "AbortError") on.lost(error);
    }
    await pause(Math.min(0.25 * 2 ** failures, 5));
    while (document.hidden) {
      await new Promise((resolve) =>
        document.addEventListener("visibilitychange", resolve, { once: true }),
      );
    }
  }
}
