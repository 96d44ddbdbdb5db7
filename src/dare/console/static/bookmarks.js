// Poses that the sonographer has marked, to come back to.

import { $, make, toast } from "./dom.js";

const MOST_MARKS = 12;

export class Bookmarks {
  /** Each is { number, pose }. A mark keeps its number when another is removed. */
  #marks = [];
  #probe;

  constructor(probe) {
    this.#probe = probe;
  }

  get state() {
    return this.#marks;
  }

  set state(marks) {
    $("#bookmarks").replaceChildren($("#bookmark"), ...marks.map((mark) => this.#chip(mark)));
    this.#marks = marks;
  }

  add() {
    if (!this.#probe.plane) return;
    if (this.#marks.length >= MOST_MARKS) return toast(`${MOST_MARKS} poses are marked. Remove one first.`);
    const number = (this.#marks.at(-1)?.number ?? 0) + 1;
    this.state = [...this.#marks, { number, pose: this.#probe.state }];
    toast(`Marked as pose ${number}.`);
  }

  #chip(mark) {
    const button = (text, title, onclick) => make("button", text, { title, ariaLabel: title, onclick });
    const chip = make("span");
    chip.append(
      button(mark.number, `Go to pose ${mark.number}`, () => (this.#probe.state = mark.pose)),
      button("×", `Remove pose ${mark.number}`, () => (this.state = this.#marks.filter((other) => other !== mark))),
    );
    return chip;
  }
}
