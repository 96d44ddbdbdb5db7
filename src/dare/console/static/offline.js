// What the page says when the server has gone, and the way across to its next run, which has a new address.

import { $, setText } from "./dom.js";

const WORDS = {
  away: [
    "The server is not answering",
    "The picture behind this notice is no longer current. The page keeps trying. If you start dare view again, " +
      "it prints a new address: paste it here to carry on from the same pose.",
  ],
  refused: [
    "The server was restarted",
    "Each run has its own private address, and this one has expired. Paste the address that dare view printed " +
      "to carry on from the same pose.",
  ],
};

/** `keepsake()` gives the text that the next page should start from. */
export function watchConnection(link, keepsake) {
  const dialog = $("#offline");
  const field = $("input", dialog);
  const complain = (text) => setText($(".warning", dialog), text);
  let offline = false;
  link.state.listen((state) => {
    offline = state !== "open";
    if (!offline) return dialog.close();
    setText($("h2", dialog), WORDS[state][0]);
    setText($("p", dialog), WORDS[state][1]);
    if (!dialog.open) dialog.showModal();
  });
  dialog.addEventListener("close", () => offline && dialog.showModal());
  field.addEventListener("input", () => complain(""));
  $("form", dialog).addEventListener("submit", async (event) => {
    event.preventDefault();
    const [address] = field.value.match(/http:\/\/(127\.0\.0\.1|localhost):\d+\/[\w-]+/) ?? [];
    if (!address) return complain("Paste the whole of the new address, from http://127.0.0.1 to its end.");
    if (await answers(address)) location.assign(`${address}/#${keepsake()}`);
    else complain("No console answers at that address. Copy it again, whole, from the terminal.");
  });
}

/** This page could not be loaded again, so it stays until the next is known to be there. */
function answers(address) {
  const icon = Object.assign(new Image(), { src: `${address}/icon.svg` });
  return icon.decode().then(() => true, () => false);
}
