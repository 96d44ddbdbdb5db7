// The choice of method, a second one beside it, and the controls for their options.

import { $, Signal, choice, clone, make, slider, typedNumber } from "./dom.js";

export class Methods {
  changed = new Signal();
  names = [];
  #main = "";
  #beside = "";
  /** For each method, the options that the user has moved. */
  #options = {};
  /** For each method, what the server offers: { sliders, voxel_mm }. The sliders are null until it is built. */
  #offered = {};
  /** The method and options of the command line, as text. */
  #startedWith = null;
  #link;
  #press = choice($("#methods"), (main) => this.#choose(main, this.#beside));

  constructor(link) {
    this.#link = link;
    link.on("hello", ({ started_with, methods }) => {
      this.names = methods;
      this.#offered = {};
      $("#methods").replaceChildren(...methods.map((name) => make("button", name, { value: name })));
      $("#beside").replaceChildren(new Option("off", ""), ...methods.map((name) => new Option(name)));
      const kept = this.state;
      this.#startedWith = JSON.stringify(started_with);
      this.#options = {};
      this.#choose(started_with.method, "");
      this.state = kept;
    });
    link.on("status", ({ builds }) => {
      const before = JSON.stringify(this.#offered);
      for (const [method, { sliders, voxel_mm }] of Object.entries(builds))
        this.#offered[method] = { sliders, voxel_mm };
      if (JSON.stringify(this.#offered) !== before) this.#showControls();
    });
    $("#beside").addEventListener("change", ({ target }) => this.#choose(this.#main, target.value));
  }

  get state() {
    return { startedWith: this.#startedWith, main: this.#main, beside: this.#beside, options: this.#options };
  }

  /** A command line that asks for something else wins over what was kept. */
  set state({ startedWith, main, beside, options }) {
    if (startedWith !== this.#startedWith || !this.names.includes(main)) return;
    this.#options = options;
    this.#choose(main, this.names.includes(beside) ? beside : "");
  }

  get panes() {
    return [this.#main, this.#beside]
      .filter(Boolean)
      .map((method) => ({ method, options: this.#options[method] ?? {} }));
  }

  /** A method's sliders, with their present values, and its voxel size. */
  controlsOf(method) {
    const { sliders, voxel_mm } = this.#offered[method] ?? {};
    const moved = (each) => ({ ...each, rest: each.value, value: this.#options[method]?.[each.name] ?? each.value });
    return { sliders: (sliders ?? []).map(moved), voxel_mm };
  }

  chooseNumber(index) {
    if (this.names[index]) this.#choose(this.names[index], this.#beside);
  }

  rebuild(method, voxel_mm) {
    this.#link.send({ type: "rebuild", method, voxel_mm });
  }

  #choose(main, beside) {
    [this.#main, this.#beside] = [main, beside === main ? this.#main : beside];
    this.#press(main);
    for (const option of $("#beside").options) option.disabled = option.value === main;
    $("#beside").value = this.#beside;
    this.#showControls();
    this.changed.emit();
  }

  #showControls() {
    $("#options").replaceChildren(...this.#rowsFor(this.#main));
    $("#beside-options").replaceChildren(...this.#rowsFor(this.#beside));
  }

  #rowsFor(method) {
    const { sliders, voxel_mm } = this.controlsOf(method);
    const rows = sliders.map((option) => this.#sliderRow(method, option));
    if (this.#offered[method]?.sliders?.length === 0) {
      rows.push(make("p", `${method} has no sliders: its options are fixed when it is built.`, { className: "note" }));
    }
    if (voxel_mm) {
      rows.push(clone("#voxel-size"));
      typedNumber(
        $("input", rows.at(-1)),
        () => String(voxel_mm),
        (size) => this.rebuild(method, size),
      )();
    }
    return rows;
  }

  #sliderRow(method, option) {
    const { name, unit, hint } = option;
    const format = (value) => {
      if (name === "radius_mm" && method === "adaptive" && value === 0) return "auto";
      return `${+value.toFixed(3)}${unit === "mm" ? " mm" : unit}`;
    };
    const { row } = slider({ ...option, format }, (value) => {
      this.#options[method] = { ...this.#options[method], [name]: value };
      this.changed.emit();
    });
    return Object.assign(row, { title: hint });
  }
}
