// The remote site: which window steers it, what its link carries, whether the patient has moved, and its settings.

import { $, setText } from "./dom.js";

const HOLD_EVERY_MS = 100;
const BANDWIDTHS_MBIT_S = [0.5, 1, 2, 5, 20];
const FIGURES = {
  frames_per_s: (rate) => `${rate.toFixed(0)} /s`,
  mbit_s: (rate) => rate.toFixed(2),
  round_trip_s: (seconds) => `${seconds.toFixed(2)} s`,
  quality: (share) => `${Math.round(100 * share)}%`,
  backlog: String,
};
const WATCHING = {
  elsewhere: "Another window is steering. The live image follows that one.",
  nowhere: "No window is steering. The live image does not follow this one.",
};

/** A window takes the steering when it opens, if it is free. Otherwise only the sonographer hands it over. */
export function steerSite(link, probe) {
  let steering = "here";
  let steerable = false;
  // The first status follows the frames. By then a reloaded page has its pose back, and the site is spared the first one.
  let claiming = false;
  link.on("hello", () => (claiming = steering === "here"));
  link.on("status", (status) => {
    if (claiming) claiming = !link.send({ type: "take_steering", from_others: false });
    steering = status.steering;
    steerable = Boolean(status.site?.steerable);
    $("#watching").hidden = !steerable || steering === "here";
    setText($("#watching span"), WATCHING[steering] ?? "");
  });
  $("#watching button").addEventListener("click", () => link.send({ type: "take_steering", from_others: true }));

  // A site takes silence to mean that steering has stopped, so a resting probe says that it is still held. It waits
  // for each answer: poses that queued behind a stalled server would be played to the site when it resumed.
  let unanswered = false;
  for (const type of ["held", "error", "hello"]) link.on(type, () => (unanswered = false));
  setInterval(() => {
    const holding = steerable && steering === "here" && probe.plane && !document.hidden;
    if (holding && !unanswered) unanswered = link.send({ type: "hold", ...probe.asRequest() });
  }, HOLD_EVERY_MS);
}

export function showSite(link) {
  link.on("status", ({ site, following }) => {
    $("#site-controls").hidden = !site?.settings;
    if (site) showFigures(site);
    if (following) showFollowing(following);
    if (site?.settings) showSettings(site.settings);
  });
  $("#alarm button").addEventListener("click", () => link.send({ type: "start_afresh" }));
  $("#bandwidth").append(...BANDWIDTHS_MBIT_S.map(bandwidthOption));
  $("#site-controls").addEventListener("input", () => {
    const mbit_s = Number($("#bandwidth").value);
    link.send({ type: "site", delay_s: $("#delay").valueAsNumber, mbit_s, joining: $("#joining").checked });
  });
}

const bandwidthOption = (mbit_s) => new Option(`${mbit_s} Mbit/s`, mbit_s);

function showFigures(site) {
  for (const [name, format] of Object.entries(FIGURES)) {
    setText($(`[data-figure=${name}]`), site[name] === null ? "" : format(site[name]));
  }
}

function showFollowing({ match, verdict, alarm, moved_mm, moved_deg }) {
  setText($("#match"), match === null ? "–" : `${match.toFixed(2)} ${verdict}`);
  $("#match").classList.toggle("poor", Boolean(alarm));
  setText($("#moved"), moved_mm ? `patient moved ${moved_mm.toFixed(1)} mm, ${moved_deg.toFixed(1)}°` : "");
  setText($("#alarm span"), alarm ?? "");
  $("#alarm").hidden = !alarm;
}

let shownSettings = "";

/** Only a change is shown: the link's figures come often, and would take back what the user has just chosen. */
function showSettings(settings) {
  if (shownSettings === (shownSettings = JSON.stringify(settings))) return;
  const { delay_s, mbit_s, joining, full } = settings;
  if (!$("#delay").matches(":active")) $("#delay").value = delay_s;
  setText($("#delay-text"), `${delay_s.toFixed(2)} s`);
  if (!$(`#bandwidth [value="${mbit_s}"]`)) $("#bandwidth").append(bandwidthOption(mbit_s));
  $("#bandwidth").value = mbit_s;
  Object.assign($("#joining"), { checked: joining, disabled: full });
}
