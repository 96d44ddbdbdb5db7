// Makes the parts of the console and joins them up.

import { Coverage } from "./coverage.js";
import { $, setText, toast } from "./dom.js";
import { Exam } from "./exam.js";
import { followDevice } from "./follow.js";
import { useGamepad } from "./gamepad.js";
import { useKeyboard } from "./keyboard.js";
import { Link } from "./link.js";
import { Live } from "./live.js";
import { showMeters } from "./meters.js";
import { Methods } from "./methods.js";
import { useMouse } from "./mouse.js";
import { inherited, watchConnection } from "./offline.js";
import { showLevels, showMotions, showSweepSlider } from "./panel.js";
import { Preview } from "./preview.js";
import { Probe } from "./probe.js";
import { Scene } from "./scene.js";
import { Shading } from "./shading.js";
import { saveSnapshot } from "./snapshot.js";

const link = new Link();
const exam = new Exam();
const probe = new Probe(exam);
const shading = new Shading();
const methods = new Methods(link);
export const preview = new Preview({ link, exam, probe, shading, methods });
export const live = new Live(link, shading);
new Scene($("#scene .field"), { exam, probe, preview, live });
new Coverage($("#coverage .field"), { link, exam, probe });
showMotions(probe);
showLevels(shading);
showSweepSlider(exam, probe);
showMeters(preview);

// The pose outlasts a lost connection and a restart, provided that the exam is the same one.
let kept = inherited();
if (kept?.methods) methods.state = kept.methods;
link.on("hello", ({ title, first_live_pass }) => {
  setText($("#exam-title"), title);
  exam.firstLivePass = first_live_pass;
});
link.state.listen((state) => {
  if (!probe.plane) return;
  if (state === "open") return probe.putDown();
  kept = { exam: exam.signature, pose: [...probe.plane.probeToWorld.toFloat64Array()], frame: probe.frame };
});
watchConnection(link, () => ({ ...kept, methods: methods.state }));
link.on("error", ({ message }) => toast(message));
link.on("frames", (header, payload) => exam.take(header, payload));
exam.changed.listen((replaced) => {
  if (!exam.length) return probe.putDown();
  if (!replaced) return;
  const same = kept?.exam === exam.signature;
  probe.goTo(same && kept.frame < exam.length ? kept.frame : exam.home);
  if (same) probe.place(new DOMMatrix(kept.pose));
  kept = null;
});

const clutch = followDevice(link, probe);
const actions = {
  KeyN: () => probe.snap(),
  Home: () => probe.plane && probe.goTo(exam.home),
  KeyM: useMouse(preview.screens, probe),
  KeyC: () => $("#side").classList.toggle("covering"),
  KeyP: () => saveSnapshot(preview, shading),
  KeyH: () => $("#help").showModal(),
};
for (let digit = 1; digit <= 9; digit++) actions[`Digit${digit}`] = () => methods.chooseNumber(digit - 1);
useKeyboard(probe, actions, clutch);
useGamepad(probe, clutch);
$("#snapshot").addEventListener("click", actions.KeyP);
$("#show-help").addEventListener("click", actions.KeyH);
for (const tab of document.querySelectorAll(".other-tab")) tab.addEventListener("click", actions.KeyC);

link.connect();
