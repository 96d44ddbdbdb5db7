// The steering study, on top of the console. The server keeps the clock and the log, so a reload loses nothing.

import { $, setText, toast } from "../dom.js";
import { fromRows } from "../geometry.js";
import { exam, probe, shading } from "../main.js";
import { MOTIONS } from "../probe.js";
import { Screen } from "../screen.js";

const POLL_MS = 200;
/** The console's other keys jump, change the method or save the preview. */
const STEERING_KEYS = new Set([...Object.values(MOTIONS).flatMap(({ keys }) => keys), "ShiftLeft", "ShiftRight", "Tab"]);

const target = new Screen($("#target-screen"), shading, "accent");
const briefing = $("#briefing");
let round = null;
let turn = Promise.resolve();

/** One exchange at a time, so that an old answer cannot follow a newer one. A lost server is the console's to report. */
function exchange(message) {
  const request = message && { method: "POST", body: JSON.stringify({ ...message, index: round.index }) };
  turn = turn.then(async () => {
    const answer = await fetch("study/round", request).catch(() => null);
    if (answer?.ok) await show(await answer.json());
  });
  return turn;
}

async function show(state) {
  round = state;
  if (state.error) toast(state.error);
  const title = state.done ? "That was the last round" : `${state.practice ? "Practice" : "Round"} ${state.number} of ${state.count}`;
  const terms = state.done
    ? "Thank you. Everything is saved, and you can close this window."
    : `The link's round trip is ${state.round_trip_s} s. ${state.preview ? "The preview is instant." : "There is no preview."}`;
  for (const node of [$("#round-title"), $("h2", briefing)]) setText(node, title);
  for (const node of [$("#round-terms"), $("#terms")]) setText(node, terms);
  setText($("#time-left"), state.running ? `${Math.ceil(state.left_s)} s left` : "");
  document.body.classList.toggle("blind", !state.preview);
  if (state.running) await showRound(state);
  else showBriefing(state);
}

async function showRound({ left_s }) {
  if (left_s <= 0) return void end();
  if (target.plane) return;
  const answer = await fetch("study/target").catch(() => null);
  if (!answer?.ok) return;
  target.show(exam.plane(0), new Uint8Array(await answer.arrayBuffer()));
  briefing.close();
}

function showBriefing({ done, ready, start }) {
  if (target.plane) target.clear();
  if (!briefing.open) briefing.showModal();
  $("#instructions").hidden = done;
  if (done) return;
  holdAt(fromRows(start));
  setText($("#begin"), ready ? "Start" : "Waiting for the live image…");
  $("#begin").disabled = !ready;
}

/** With every reading at 0, and nothing of the sweep to go by. */
function holdAt(pose) {
  const readings = Object.fromEntries(Object.keys(MOTIONS).map((name) => [name, 0]));
  probe.takeUp({ anchor: exam.plane(0).at(pose), upright: pose, readings });
}

function end() {
  if (!round?.running) return;
  round.running = false;
  exchange({ type: "end", ...probe.asRequest() });
}

$("#begin").addEventListener("click", () => {
  $("#begin").disabled = true;
  exchange({ type: "begin" });
});
$("#found").addEventListener("click", end);
addEventListener("dblclick", (event) => event.stopPropagation(), true);
addEventListener(
  "keydown",
  (event) => {
    if (STEERING_KEYS.has(event.code) || event.target.matches(".typed") || $("dialog[open]")) return;
    event.stopPropagation();
    if (event.key === "Enter" && !event.repeat) end();
  },
  true,
);

document.body.classList.add("blind");
for (;;) {
  if (exam.length) await exchange();
  await new Promise((resume) => setTimeout(resume, POLL_MS));
}
