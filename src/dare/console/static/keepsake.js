// What outlasts a reload and a restart: the settings, and for the same exam the pose and the marks.

const CHECK_MS = 500;
const STORED_AS = "dare-console";

/**
 * Keeps the `state` of each of `settings` and `places`, in this tab and with the server.
 * Returns the function that gives it all as text, which another page takes from its address, after the #.
 */
export function keepState(link, exam, settings, places) {
  const statesOf = (parts) => Object.fromEntries(Object.entries(parts).map(([name, part]) => [name, part.state]));
  /** What an earlier page left, until the exam has a frame to tell by whether it is the same one. */
  let waiting = location.hash.slice(1) || sessionStorage.getItem(STORED_AS);
  let greeted = false;
  history.replaceState(null, "", location.pathname);

  const now = () => {
    if (!exam.length) return waiting ?? "";
    const state = { exam: exam.signature, settings: statesOf(settings), places: statesOf(places) };
    return encodeURIComponent(JSON.stringify(state));
  };
  const restore = (group, parts) => {
    try {
      const state = JSON.parse(decodeURIComponent(waiting));
      if (group === "places" && state.exam !== exam.signature) return;
      for (const [name, part] of Object.entries(parts)) part.state = state[group][name];
    } catch {
      // Nothing was kept, or another version kept it.
    }
  };

  link.on("hello", ({ kept }) => {
    if (greeted) return;
    greeted = true;
    waiting ||= kept;
    restore("settings", settings);
  });
  exam.changed.listen(() => {
    if (!exam.length || waiting === null) return;
    restore("places", places);
    waiting = null;
    sent = now();
  });

  let [seen, sent] = ["", ""];
  setInterval(() => {
    const [earlier, text] = [seen, (seen = now())];
    if (exam.length && text === earlier && text !== sent && link.send({ type: "keep", text })) sent = text;
  }, CHECK_MS);
  addEventListener("pagehide", () => sessionStorage.setItem(STORED_AS, now()));
  return now;
}
