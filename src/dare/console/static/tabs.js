// The tabs that share one place among panels: under a live image, and on a tablet.

import { $, choice } from "./dom.js";

const tablet = matchMedia("(width < 1240px)");

export class Tabs {
  /** The one that was last chosen. A desktop has only "scene" and "coverage". */
  #chosen = "probe";
  #underLive = false;
  #press = choice($("#tabs"), (tab) => (this.state = tab));

  constructor(link) {
    link.on("status", ({ site }) => {
      if (this.#underLive === Boolean(site)) return;
      this.#underLive = Boolean(site);
      this.#show();
    });
    tablet.addEventListener("change", () => this.#show());
    this.#show();
  }

  get state() {
    return this.#chosen;
  }

  set state(tab) {
    this.#chosen = tab;
    this.#show();
  }

  toggleCoverage() {
    this.state = this.#chosen === "coverage" ? "scene" : "coverage";
  }

  #show() {
    const tab = tablet.matches || this.#chosen === "coverage" ? this.#chosen : "scene";
    this.#press(tab);
    $("#tabs").hidden = !(tablet.matches || this.#underLive);
    if ($("#tabs").hidden) delete $("main").dataset.tab;
    else $("main").dataset.tab = tab;
    // A tablet's live image has no room for the simulated site's controls.
    $(tablet.matches ? "aside" : "#live").append($("#site-controls"));
  }
}
