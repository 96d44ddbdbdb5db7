// The choice of method, a second one beside it, and the sliders for their options.

import { $, Signal, choice, make, slider } from "./dom.js";

export class Methods {
  changed = new Signal();
  names = [];
  /** `options` holds, for each method, those that the user has moved. */
  state = { main: "", beside: "", options: {} };
  #sliders = {};
  #choose = choice($("#methods"), (main) => this.#update({ main }));

  constructor(link) {
    link.on("hello", ({ method, methods }) => {
      this.names = methods;
      this.#sliders = {};
      $("#methods").replaceChildren(...methods.map((name) => make("button", name, { value: name })));
      $("#beside").replaceChildren(new Option("off", ""), ...methods.map((name) => new Option(name)));
      this.#choose(this.state.main || method);
    });
    link.on("status", ({ builds }) => {
      const fresh = Object.entries(builds).filter(([method, { sliders }]) => sliders && !this.#sliders[method]);
      for (const [method, { sliders }] of fresh) this.#sliders[method] = sliders;
      if (fresh.length) this.#showSliders();
    });
    $("#beside").addEventListener("change", ({ target }) => {
      this.#update({ beside: target.value });
      target.blur();
    });
  }

  get panes() {
    const { main, beside, options } = this.state;
    return [main, beside].filter(Boolean).map((method) => ({ method, options: options[method] ?? {} }));
  }

  chooseNumber(index) {
    if (this.names[index]) this.#choose(this.names[index]);
  }

  #update(change) {
    const before = this.state.main;
    Object.assign(this.state, change);
    if (this.state.beside === this.state.main) this.state.beside = before;
    for (const option of $("#beside").options) option.disabled = option.value === this.state.main;
    $("#beside").value = this.state.beside;
    this.#showSliders();
    this.changed.emit();
  }

  #showSliders() {
    $("#options").replaceChildren(...this.#rowsFor(this.state.main));
    $("#beside-options").replaceChildren(...this.#rowsFor(this.state.beside));
  }

  #rowsFor(method) {
    return (this.#sliders[method] ?? []).map((option) => {
      const options = (this.state.options[method] ??= {});
      const { name, unit, value: rest } = option;
      const format = (value) => {
        if (name === "radius_mm" && method === "adaptive" && value === 0) return "auto";
        return `${+value.toFixed(3)}${unit === "mm" ? " mm" : unit}`;
      };
      const { row } = slider({ ...option, rest, value: options[name] ?? rest, format }, (value) => {
        options[name] = value;
        this.changed.emit();
      });
      row.title = `${name} of ${method}`;
      return row;
    });
  }
}
