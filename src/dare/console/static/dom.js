// Small helpers for the page. Text only ever goes in as text, so that a file's name cannot become markup.

export const $ = (selector, within = document) => within.querySelector(selector);
export const clone = (template) => $(template).content.firstElementChild.cloneNode(true);
export const clamp = (value, low, high) => Math.min(high, Math.max(low, value));
export const remPx = () => parseFloat(getComputedStyle(document.documentElement).fontSize);
export const count = (number, one, many = `${one}s`) => `${number.toLocaleString("en")} ${number === 1 ? one : many}`;

export function make(tag, text = "", properties = {}) {
  return Object.assign(document.createElement(tag), { textContent: text }, properties);
}

/** Leaves the node alone when nothing changes, which saves a layout. */
export function setText(node, text) {
  if (node.textContent !== text) node.textContent = text;
}

export function signed(value, digits) {
  const size = Math.abs(value).toFixed(digits);
  return Number(size) === 0 ? size : (value < 0 ? "−" : "+") + size;
}

/** How often readings and the small views change at most. The rest of each frame is the preview's. */
export const [TEXT_MS, VIEW_MS] = [200 / 3, 100 / 3];

/**
 * Wraps `work` so that calls run it once in each period, all on the same beat. It runs just after a frame is painted,
 * when it holds up neither that frame's preview nor the next.
 */
export function paced(periodMs, work) {
  let due = false;
  let lastBeat = null;
  const run = () => {
    due = false;
    work();
  };
  const attempt = (now) => {
    const beat = Math.floor(now / periodMs);
    if (beat === lastBeat) return requestAnimationFrame(attempt);
    lastBeat = beat;
    setTimeout(run, 1);
  };
  return () => {
    if (!due) requestAnimationFrame(attempt);
    due = true;
  };
}

/** Calls `step(seconds)` on every frame for as long as it returns true. The function returned starts it. */
export function animation(step) {
  let last = null;
  const tick = (now) => {
    const going = step(clamp((now - last) / 1000, 0, 0.05));
    last = going ? now : null;
    if (going) requestAnimationFrame(tick);
  };
  return () => {
    if (last !== null) return;
    last = performance.now();
    requestAnimationFrame(tick);
  };
}

/** A row of buttons, whose clicks `chosen(value)` hears. Returns the function that shows one of them as pressed. */
export function choice(group, chosen) {
  group.addEventListener("click", ({ target }) => target.closest("button") && chosen(target.closest("button").value));
  return (value) => {
    for (const button of group.children) button.ariaPressed = button.value === value;
  };
}

/** A field that shows `text()`, and takes a number. Returns the function that brings it up to date. */
export function typedNumber(field, text, entered) {
  const show = () => field !== document.activeElement && (field.value = text());
  let onEntry = "";
  field.addEventListener("focus", () => {
    onEntry = field.value;
    field.select();
  });
  field.addEventListener("keydown", ({ key }) => {
    if (key === "Escape") field.value = onEntry;
    if (key === "Escape" || key === "Enter") field.blur();
  });
  field.addEventListener("blur", () => {
    const digits = field.value.replace("−", "-").replace(",", ".").replace(/\s|mm|°/g, "");
    if (digits && field.value !== onEntry) {
      if (Number.isFinite(Number(digits))) entered(Number(digits));
      else toast(`“${field.value}” is not a number.`);
    }
    show();
  });
  return show;
}

/** One entry of a key: squares of these colours, or a line, and what they mean. */
export function keyEntry(colours, meaning, className = "") {
  const entry = make("span");
  entry.append(...colours.map((colour) => make("i", "", { className, style: `background: ${colour}` })), meaning);
  return entry;
}

/** A labelled slider. A double click puts it back to `rest`. */
export function slider({ label, name, min, max, step, value, rest = value, format }, changed) {
  const row = clone("#slider");
  const [caption, input, output] = row.children;
  caption.textContent = label;
  Object.assign(input, { name, min, max, step, ariaLabel: label });
  const show = (number) => {
    if (Math.abs(input.valueAsNumber - number) > step / 2) input.value = number;
    setText(output, format(number));
  };
  const set = (number) => {
    show(number);
    changed(number);
  };
  input.addEventListener("input", () => set(input.valueAsNumber));
  row.addEventListener("dblclick", () => set(rest));
  show(value);
  return { row, show };
}

let toastTimer;
export function toast(text) {
  Object.assign($("#toast"), { textContent: text, hidden: false });
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => ($("#toast").hidden = true), 4000);
}

/** Something that others can listen to. */
export class Signal {
  #listeners = [];

  listen(listener) {
    this.#listeners.push(listener);
  }

  emit(...values) {
    for (const listener of this.#listeners) listener(...values);
  }
}
