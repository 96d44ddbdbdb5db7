const byId = (id) => document.getElementById(id);
const study = JSON.parse(byId("study").textContent);
const sheets = new Sheets(study.id);
const answerButtons = [...document.querySelectorAll("[data-answer]")];
const SCREENS = ["welcome", "return", "case", "finish"];
const QUESTIONS = {
  clinical: ["Which preview is more clinically useful?", "Which preview would you rather use for clinical interpretation?"],
  "non-clinical": ["Which preview is more similar to the real image?"],
};
// Longer than a slow double click, whose second half must not answer a case that has barely appeared.
const SETTLE_MS = 700;

let sheet = null;
// Among the reader's cases. One past the last is the finish.
let position = 0;
let settling = 0;

function cases() {
  return QUESTIONS[sheet.role].flatMap((question, part) =>
    study.parts[part].map((images, index) => ({ images, question, part, index })),
  );
}

function show(screen) {
  document.activeElement?.blur();
  for (const id of SCREENS) byId(id).hidden = id !== screen;
  byId("whose").hidden = screen === "welcome" || screen === "return";
  for (const name of document.querySelectorAll("[data-names-reader]")) {
    name.textContent = sheet ? `${sheet.reader} (${sheet.role})` : "";
  }
}

function startAfresh() {
  sheet = null;
  history.replaceState(null, "");
  byId("welcome").reset();
  byId("comment").value = "";
  show("welcome");
}

function goTo(wanted) {
  const all = cases();
  position = Math.max(0, Math.min(wanted, sheet.answers.length));
  history.replaceState({ study: study.id, sheet, position }, "");
  keep();
  byId("comment").value = sheet.comment;
  show(position < all.length ? "case" : "finish");
  if (position < all.length) showCase(all);
}

function showCase(all) {
  const { images, question, part, index } = all[position];
  const partName = all.at(-1).part > 0 ? `Part ${part + 1} of 2 · ` : "";
  byId("place").textContent = `${partName}Case ${index + 1} of ${study.parts[part].length}`;
  byId("question").textContent = question;
  Object.assign(byId("progress"), { max: all.length, value: position });
  byId("back").disabled = position === 0;
  byId("forward").disabled = position === sheet.answers.length;
  byId("case").style.setProperty("--aspect", images.aspect);
  for (const image of document.querySelectorAll("[data-shows]")) image.src = images[image.dataset.shows];
  for (const button of answerButtons) {
    button.setAttribute("aria-pressed", button.dataset.answer === sheet.answers[position]);
    button.disabled = true;
  }
  clearTimeout(settling);
  settling = setTimeout(() => answerButtons.forEach((button) => (button.disabled = false)), SETTLE_MS);
}

function keep() {
  sheets.keep(sheet);
  const outdated = Boolean(sheet.savedContent) && !isSaved(sheet);
  byId("state").classList.toggle("urgent", outdated);
  byId("state").textContent = outdated ? "Changed since you saved: save again" : isSaved(sheet) ? "Saved" : "Not saved yet";
}

byId("welcome").onsubmit = (event) => {
  event.preventDefault();
  const form = new FormData(event.target);
  const fresh = { reader: form.get("reader").trim(), role: form.get("role"), answers: [], comment: "" };
  const earlier = sheets.find(sheets.nameOf(fresh));
  sheet = earlier?.answers.length ? earlier : fresh;
  if (sheet === fresh) goTo(0);
  else show("return");
};

for (const button of answerButtons) {
  button.onclick = () => {
    sheet.answers[position] = button.dataset.answer;
    goTo(position + 1);
  };
}

document.onkeydown = (event) => {
  if (byId("case").hidden || event.repeat || event.ctrlKey || event.metaKey || event.altKey) return;
  const arrows = { ArrowLeft: byId("back"), ArrowRight: byId("forward") };
  (arrows[event.key] ?? answerButtons[Number(event.key) - 1])?.click();
};

byId("back").onclick = byId("review").onclick = () => goTo(position - 1);
byId("forward").onclick = () => goTo(position + 1);
byId("resume").onclick = () => goTo(sheet.answers.length);
byId("next-reader").onclick = byId("other-code").onclick = startAfresh;
byId("comment").oninput = (event) => {
  sheet.comment = event.target.value;
  keep();
};

byId("save").onclick = () => {
  const { reader, role, answers, comment } = sheet;
  const file = { study: study.id, reader, role, answers, comment: comment.trim(), saved: new Date().toISOString() };
  const href = URL.createObjectURL(new Blob([JSON.stringify(file, null, 2)], { type: "application/json" }));
  const download = `answers-${reader.replace(/[^\p{L}\p{N}]+/gu, "-")}.json`;
  Object.assign(document.createElement("a"), { href, download }).click();
  sheet.savedContent = contentOf(sheet);
  goTo(position);
};

window.addEventListener("beforeunload", (event) => {
  if (sheets.anyUnsaved()) event.preventDefault();
});

// A reload goes on with unsaved work, which the tab's history names. Once it is saved, the next reader starts clean.
const before = history.state?.study === study.id ? history.state : null;
sheet = before && (sheets.find(sheets.nameOf(before.sheet)) ?? before.sheet);
if (sheet && !isSaved(sheet)) goTo(before.position);
else startAfresh();
