// Makes the parts of the console and joins them up.

import { Bookmarks } from "./bookmarks.js";
import { Caliper } from "./caliper.js";
import { Coverage } from "./coverage.js";
import { $, setText, toast } from "./dom.js";
import { Exam } from "./exam.js";
import { followDevice } from "./follow.js";
import { useGamepad } from "./gamepad.js";
import { showHelp } from "./help.js";
import { keepState } from "./keepsake.js";
import { useKeyboard } from "./keyboard.js";
import { Link } from "./link.js";
import { Live } from "./live.js";
import { showMeters } from "./meters.js";
import { Methods } from "./methods.js";
import { showMotions } from "./motions.js";
import { watchConnection } from "./offline.js";
import { showLevels, showSweepSlider } from "./panel.js";
import { usePointer } from "./pointer.js";
import { Preview } from "./preview.js";
import { Probe } from "./probe.js";
import { Scene } from "./scene.js";
import { Shading } from "./shading.js";
import { showSite, steerSite } from "./site.js";
import { Skin } from "./skin.js";
import { saveSnapshot } from "./snapshot.js";
import { Tabs } from "./tabs.js";
import { useUndo } from "./undo.js";
import { Zoom } from "./zoom.js";

export const link = new Link();
export const exam = new Exam(link);
const skin = new Skin(link);
export const probe = new Probe(exam, skin);
export const shading = new Shading();
const zoom = new Zoom();
const methods = new Methods(link);
export const preview = new Preview({ link, exam, probe, shading, zoom, methods });
export const live = new Live(link, shading);
const caliper = new Caliper(preview);
const bookmarks = new Bookmarks(probe);
const tabs = new Tabs(link);
new Scene($("#scene"), { exam, skin, probe, preview, live });
export const coverage = new Coverage($("#coverage"), { link, exam, skin, probe });
showMotions(probe);
showLevels(shading);
showSweepSlider(exam, probe);
showMeters(preview);
showSite(link);
steerSite(link, probe);
watchConnection(link, keepState(link, exam, { shading, methods, zoom, tabs, skin }, { probe, bookmarks }));
link.on("hello", ({ title }) => setText($("#exam-title"), title));
link.on("error", ({ message }) => toast(message));

/** Each thing that a key does, with the button that does the same. */
const ACTIONS = [
  { codes: ["KeyN"], button: "#snap", act: () => probe.snap() },
  { codes: ["Home"], button: "#home", act: () => probe.plane && probe.goTo(exam.home) },
  { codes: ["KeyZ"], button: "#undo", act: useUndo(probe) },
  { codes: ["KeyT"], button: "#quarter-turn", act: () => probe.nudge({ rotate: 90 }) },
  { codes: ["KeyB"], button: "#bookmark", act: () => bookmarks.add() },
  { codes: ["KeyP"], button: "#snapshot", act: () => saveSnapshot(preview, shading) },
  { codes: ["KeyH"], button: "#show-help", act: () => showHelp(methods) },
  { codes: ["KeyM"], act: usePointer(preview.screens, probe, caliper) },
  { codes: ["Delete", "Backspace"], act: () => caliper.clear() },
  { codes: ["KeyC"], act: () => tabs.toggleCoverage() },
  { codes: ["Equal", "NumpadAdd"], act: () => preview.screens[0].zoomBy(Math.SQRT2) },
  { codes: ["Minus", "NumpadSubtract"], act: () => preview.screens[0].zoomBy(Math.SQRT1_2) },
  ...Array.from({ length: 9 }, (_, index) => ({
    codes: [`Digit${index + 1}`],
    act: () => methods.chooseNumber(index),
  })),
];
for (const { button, act } of ACTIONS) if (button) $(button).addEventListener("click", act);

const clutch = followDevice(link, probe);
useKeyboard(probe, new Map(ACTIONS.flatMap(({ codes, act }) => codes.map((code) => [code, act]))), clutch);
useGamepad(probe, clutch);

link.connect();
