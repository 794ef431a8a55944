// Checking the map: one random point at a time, with all that would give its answer away hidden.
import { $, element, fill, swatch } from "./elements.js";
import { L, returnTo } from "./view.js";

const KEYS = "1234567890abcdefghijklmnopqrtuvwxyz"; // S skips
const FIRST_ZOOM = 3;

export class Checking {
  active = false;
  #check = null;
  #classes = [];
  #busy = false;
  #viewBefore = null;
  #shown = null;
  #marks = L.layerGroup();

  constructor(map, server, changed) {
    Object.assign(this, { map, server, changed });
    map.addLayer(this.#marks);
    $("start-check").onclick = () => this.#start();
    $("skip-point").onclick = () => this.#answer({ do: "skip" });
    $("last-point").onclick = () => this.#step({ do: "reopen", point: this.#check.last });
    $("stop-check").onclick = () => this.#stop();
  }

  /** The server's word, which may be newer than the answer to our last step, or older. */
  follow(check, classes) {
    this.#classes = classes;
    if (!(check?.changed < this.#check?.changed)) this.#check = check;
    if (this.active) this.#show();
  }

  actionOf(key) {
    const chosen = key.length === 1 && this.#classes[KEYS.indexOf(key)];
    if (chosen) return () => this.#answer({ do: "answer", code: chosen.code });
    const button = { s: "skip-point", backspace: "last-point", "ctrl+z": "last-point", escape: "stop-check" }[key];
    return button && (() => $(button).click());
  }

  async #start() {
    const finished = this.#check.point === null;
    this.active = true;
    this.#viewBefore = [this.map.getCenter(), this.map.getZoom()];
    this.#shown = null;
    $("check-title").textContent = "Finishing the map, to draw the points…";
    document.body.classList.add("checking");
    $("start-check").blur();
    this.changed();
    $("check").scrollIntoView();
    if (!(await this.#step({ do: finished ? "extend" : "start" }))) this.#stop();
  }

  #stop() {
    if (!this.active) return;
    this.active = false;
    this.#marks.clearLayers();
    document.body.classList.remove("checking");
    returnTo(this.map, this.#viewBefore);
    this.changed();
    $("accuracy").scrollIntoView({ block: "nearest" });
  }

  #answer(step) {
    const { point } = this.#check;
    if (point !== null) this.#step({ ...step, point });
  }

  /** A key pressed before the next point shows cannot be meant for it, and is ignored. */
  async #step(step) {
    if (this.#busy) return false;
    this.#busy = true;
    const answer = await this.server.ask("check", step);
    if (answer) this.#check = await answer.json();
    this.#busy = false;
    if (answer && this.active) this.#show();
    return Boolean(answer);
  }

  #show() {
    if (this.#busy || !this.#check?.total) return;
    const { point, last, place, total, answered, skipped } = this.#check;
    fill($("answers"), this.#classes, () => this.#classes.map((each, n) => this.#button(each, KEYS[n])));
    Object.assign($("check-progress"), { max: total, value: answered + skipped });
    $("check-title").textContent = point === null ? `All ${total} points are checked` : `Point ${point + 1} of ${total}: what is in the square?`;
    $("stop-check").firstChild.textContent = point === null ? "See the result" : "Pause";
    for (const button of [...$("answers").children, $("skip-point")]) button.disabled = point === null;
    $("last-point").disabled = last < 0;
    if (String(place) === this.#shown) return;
    const zoom = this.#shown ? this.map.getZoom() : FIRST_ZOOM;
    this.#shown = String(place);
    this.#marks.clearLayers();
    if (place) this.#mark(place.map(Math.floor), zoom);
  }

  #mark([column, row], zoom) {
    const [centre, pixel] = [[row + 0.5, column + 0.5], L.latLngBounds([row, column], [row + 1, column + 1])];
    const style = { color: "#fff", weight: 1.5, fill: false, interactive: false, className: "check-mark" };
    this.map.setView(centre, zoom, { animate: false });
    this.#marks.addLayer(L.rectangle(pixel, style)).addLayer(L.circleMarker(centre, { ...style, radius: 34 }));
  }

  #button(each, key = "") {
    const onclick = () => this.#answer({ do: "answer", code: each.code });
    return element("button", { onclick }, swatch(each), element("span", { className: "clip" }, each.name), element("kbd", {}, key.toUpperCase()));
  }
}
