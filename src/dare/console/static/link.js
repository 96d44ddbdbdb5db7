// The socket to the server. It reconnects by itself, and tells a server that is away from one that refuses us.

import { Signal } from "./dom.js";

const RETRY_MS = 500;

/** Returns `take(Type, length)`, which gives the payload's arrays one after another. */
export function arraysIn(payload) {
  let taken = payload.byteOffset;
  return (Type, length) => {
    const array = new Type(payload.buffer, taken, length);
    taken += array.byteLength;
    return array;
  };
}

export class Link {
  /** Emits "open", "away" or "refused". */
  state = new Signal();
  #signals = new Map();
  #socket = null;

  /** `listener(header, payload)` hears every message of one type. */
  on(type, listener) {
    if (!this.#signals.has(type)) this.#signals.set(type, new Signal());
    this.#signals.get(type).listen(listener);
  }

  /** Returns whether the message went. */
  send(message) {
    const open = this.#socket?.readyState === WebSocket.OPEN;
    if (open) this.#socket.send(JSON.stringify(message));
    return open;
  }

  connect() {
    this.#socket = new WebSocket(`ws://${location.host}${new URL("socket", location).pathname}`);
    this.#socket.binaryType = "arraybuffer";
    this.#socket.onopen = () => this.state.emit("open");
    this.#socket.onmessage = ({ data }) => this.#deliver(data);
    this.#socket.onclose = () => {
      this.state.emit("away");
      this.#awaitServer();
    };
  }

  #deliver(buffer) {
    const size = new DataView(buffer).getUint32(0, true);
    const header = JSON.parse(new TextDecoder().decode(new Uint8Array(buffer, 4, size)));
    this.#signals.get(header.type)?.emit(header, new Uint8Array(buffer, 4 + size));
  }

  // A socket hides why it failed, and browsers slow down repeated attempts at one. A plain request does neither.
  async #awaitServer() {
    for (;;) {
      await new Promise((resume) => setTimeout(resume, RETRY_MS));
      const answer = await fetch(".", { method: "HEAD" }).catch(() => null);
      if (answer?.ok) return this.connect();
      this.state.emit(answer ? "refused" : "away");
    }
  }
}
