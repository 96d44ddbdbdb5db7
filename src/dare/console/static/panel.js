// The controls for the picture's levels, and the slider along the sweep.

import { $, TEXT_MS, count, paced, setText, signed, slider } from "./dom.js";

export function showLevels(shading) {
  const controls = [
    { label: "Gain", name: "gain_db", min: -12, max: 12, step: 0.5, format: (value) => `${signed(value, 1)} dB` },
    { label: "Contrast", name: "contrast", min: 0.5, max: 2, step: 0.05, format: (value) => value.toFixed(2) },
  ];
  for (const control of controls) {
    const { name } = control;
    const { row, show } = slider(
      { ...control, value: shading.state[name] },
      (level) => (shading.state = { [name]: level }),
    );
    shading.changed.listen(() => show(shading.state[name]));
    $("#levels").append(row);
  }
  shading.changed.listen(() => ($("#marking").checked = shading.state.marking));
  $("#marking").addEventListener("change", ({ target }) => (shading.state = { marking: target.checked }));
}

export function showSweepSlider(exam, probe) {
  const along = $("#along");
  along.addEventListener("input", () => probe.carryTo(along.valueAsNumber));

  const showPlace = paced(TEXT_MS, () => {
    for (const control of [along, $("#snap"), $("#home")]) control.toggleAttribute("disabled", !probe.plane);
    if (!probe.plane) return setText($("#along-text"), "");
    const frame = probe.nearestFrame;
    along.max = exam.length - 1;
    along.value = frame;
    const { pass, name } = exam.plane(frame).segment;
    along.title = name;
    setText($("#along-text"), `${probe.onFrame ? "On" : "Near"} frame ${frame} · pass ${pass}`);
  });
  const showPasses = paced(4 * TEXT_MS, () => {
    setText($("#exam-size"), `${count(exam.length, "frame")} in ${count(exam.passes.length, "pass", "passes")}`);
    const percent = (frame) => `${((100 * frame) / exam.length).toFixed(1)}%`;
    const band = ({ segment, start, stop }) => `${exam.colourOf(segment.pass)}99 ${percent(start)} ${percent(stop)}`;
    along.style.setProperty("--track", exam.length ? `linear-gradient(to right, ${exam.runs.map(band)})` : "");
    showPlace();
  });
  probe.moved.listen(showPlace);
  exam.changed.listen(showPasses);
}
