const byId = (id) => document.getElementById(id);
const study = JSON.parse(byId("study").textContent);
const buttons = [...document.querySelectorAll("[data-answer]")];
const QUESTIONS = {
  clinical: ["Which preview is more clinically useful?", "Which preview would you rather use for clinical interpretation?"],
  "non-clinical": ["Which preview is more similar to the real image?"],
};
// A second press this soon is a double click, not an answer to a case that has barely appeared.
const SETTLE_MS = 250;

// Answers outlive a reload, but not the tab: the next reader at this computer must not see them.
// They are kept in its history, because Chromium loses a local file's sessionStorage on about one reload in ten.
let sheet = history.state?.study === study.id ? history.state : null;
let position = sheet?.answers.length ?? 0;
let answeredAt = -Infinity;

function cases() {
  return QUESTIONS[sheet.role].flatMap((question, part) =>
    study.parts[part].map((images, index) => ({ images, question, part, index })),
  );
}

function show() {
  history.replaceState(sheet, "");
  const all = sheet && position >= 0 ? cases() : [];
  const screen = !all.length ? "welcome" : position < all.length ? "case" : "finish";
  for (const id of ["welcome", "case", "finish"]) byId(id).hidden = id !== screen;
  byId("comment").value = sheet?.comment ?? "";
  if (screen !== "case") return;

  const { images, question, part, index } = all[position];
  const partName = all.at(-1).part > 0 ? `Part ${part + 1} of 2 · ` : "";
  byId("place").textContent = `${partName}Case ${index + 1} of ${study.parts[part].length}`;
  byId("question").textContent = question;
  Object.assign(byId("progress"), { max: all.length, value: position });
  byId("case").style.setProperty("--aspect", images.aspect);
  for (const image of document.querySelectorAll("[data-shows]")) image.src = images[image.dataset.shows];
  for (const button of buttons) button.setAttribute("aria-pressed", button.dataset.answer === sheet.answers[position]);
}

function move(step) {
  position += step;
  document.activeElement.blur();
  show();
}

byId("welcome").onsubmit = (event) => {
  event.preventDefault();
  const form = new FormData(event.target);
  const [reader, role] = [form.get("reader").trim(), form.get("role")];
  const kept = sheet?.role === role && sheet.reader === reader;
  if (!kept) sheet = { study: study.id, reader, role, answers: [], comment: "" };
  position = 0;
  move(0);
};

for (const button of buttons) {
  button.onclick = (event) => {
    if (event.timeStamp - answeredAt < SETTLE_MS) return;
    answeredAt = event.timeStamp;
    sheet.answers[position] = button.dataset.answer;
    move(1);
  };
}

document.onkeydown = (event) => {
  if (byId("case").hidden || event.repeat || event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.key === "ArrowLeft") move(-1);
  else buttons[Number(event.key) - 1]?.click();
};

byId("back").onclick = byId("review").onclick = () => move(-1);
byId("comment").onchange = (event) => {
  sheet.comment = event.target.value.trim();
  show();
};

byId("save").onclick = () => {
  const href = URL.createObjectURL(new Blob([JSON.stringify(sheet, null, 2)], { type: "application/json" }));
  const download = `answers-${sheet.reader.replace(/[^\p{L}\p{N}]+/gu, "-")}.json`;
  Object.assign(document.createElement("a"), { href, download }).click();
  byId("next-reader").hidden = false;
};

byId("next-reader").onclick = () => {
  sheet = null;
  byId("welcome").reset();
  byId("next-reader").hidden = true;
  show();
};

show();
