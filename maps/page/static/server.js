// The line to the server: a socket for what it tells, and requests for what this tab asks.
const RECONNECT_MS = 1000;

/** A reload keeps the tab's name, and so its undo. A duplicated tab, which copies storage, must not. */
function tabName() {
  const reloaded = performance.getEntriesByType("navigation")[0]?.type === "reload";
  if (!reloaded || !sessionStorage.tab) sessionStorage.tab = crypto.getRandomValues(new Uint32Array(2)).join("-");
  return sessionStorage.tab;
}

export class Server {
  #socket;
  #tab = tabName();
  #run = "";
  #last = Promise.resolve();

  /** `take` has a function for each kind of message, and for `tile`, `lost` and `refusal`. */
  constructor(take) {
    this.take = take;
    this.#connect();
  }

  send(message) {
    if (this.#socket.readyState === WebSocket.OPEN) this.#socket.send(JSON.stringify(message));
  }

  /** Edits go one at a time, so that they arrive in the order in which they were made. */
  edit(change) {
    return (this.#last = this.#last.then(() => this.ask("edit", change)));
  }

  /** The answer, or null once the refusal has been told. */
  async ask(route, body = {}) {
    const address = `/map/${route}?tab=${this.#tab}&run=${this.#run}`;
    const answer = await fetch(address, { method: "POST", body: JSON.stringify(body) }).catch(() => null);
    if (answer?.ok) return answer;
    this.take.refusal(answer ? await answer.text() : "Not saved: the server does not answer");
    return null;
  }

  #connect() {
    this.#socket = new WebSocket(`${location.origin.replace("http", "ws")}/map/socket?tab=${this.#tab}`);
    this.#socket.binaryType = "arraybuffer";
    this.#socket.onmessage = ({ data }) => {
      if (typeof data !== "string") return this.take.tile(data);
      const message = JSON.parse(data);
      this.#run = message.run ?? this.#run;
      return this.take[message.kind](message);
    };
    this.#socket.onclose = () => {
      this.take.lost();
      setTimeout(() => this.#connect(), RECONNECT_MS);
    };
  }
}
