// When to ask for the next image. The display shows one a frame, so one request a frame is enough, and it is freshest
// at the last moment from which the answer still makes that frame.

const REMEMBERED = 30;
const MARGIN_MS = 1;
const EARLY_MS = 2;
const MOVING_FOR_MS = 50;

export class Pacer {
  #send;
  #tripsMs = [];
  #periodsMs = [];
  #frameAt = 0;
  #sentAt = -Infinity;
  #watching = false;
  #timer = null;

  constructor(send) {
    this.#send = send;
  }

  /** Sends at the best moment. The first request of a movement goes at once. */
  request() {
    clearTimeout(this.#timer);
    const waitMs = this.#nextSlot() - performance.now();
    if (waitMs >= 1) this.#timer = setTimeout(() => this.#go(), waitMs);
    else this.#go();
  }

  answered() {
    remember(this.#tripsMs, performance.now() - this.#sentAt);
  }

  #nextSlot() {
    const periodMs = quantile(this.#periodsMs, 0.5);
    const leadMs = quantile(this.#tripsMs, 0.9) + MARGIN_MS;
    if (!(leadMs < periodMs)) return 0;
    const slot = this.#frameAt - leadMs;
    return slot + periodMs * Math.ceil((this.#sentAt + EARLY_MS - slot) / periodMs);
  }

  #go() {
    this.#sentAt = performance.now();
    this.#send();
    if (!this.#watching) this.#watchFrames(false);
  }

  #watchFrames(sawLast) {
    this.#watching = true;
    requestAnimationFrame((now) => {
      if (sawLast) remember(this.#periodsMs, now - this.#frameAt);
      this.#frameAt = now;
      this.#watching = now - this.#sentAt < MOVING_FOR_MS;
      if (this.#watching) this.#watchFrames(true);
    });
  }
}

function remember(values, value) {
  if (values.push(value) > REMEMBERED) values.shift();
}

function quantile(values, share) {
  return values.toSorted((a, b) => a - b)[Math.floor(share * values.length)];
}
