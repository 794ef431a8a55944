// How this tab shows the scene: its view, bands, brightness and layer. A reload keeps them.
import { $, element } from "./elements.js";
import { RAMPS } from "./results.js";
import { imageryOn, returnTo, showWhole } from "./view.js";

export class Display {
  #classes = [];

  constructor(map, scene, results, plan) {
    Object.assign(this, { results, key: `display-${scene.key}` });
    const usual = { bands: scene.trueColour, brightness: scene.brightness, layer: "classes", opacity: 60, states: true, divider: 50 };
    this.kept = { ...usual, ...JSON.parse(sessionStorage[this.key] ?? "{}") };
    if (this.kept.view) returnTo(map, this.kept.view);
    else if (scene.focus) map.setView([scene.focus[1], scene.focus[0]], 0);
    else showWhole(map, scene, $("tools"), $("queue"));
    map.on("moveend", () => this.keep({ view: [map.getCenter(), map.getZoom()] }));
    const showers = [imageryOn(map, scene), (look) => plan.showPicture(look)];
    this.#offerPicture(scene.bands, scene.twoDates ? [...showers, this.#offerSwipe(map, scene)] : showers);
    this.#offerOverlay();
  }

  keep(changes) {
    sessionStorage[this.key] = JSON.stringify(Object.assign(this.kept, changes));
  }

  colourClasses(classes) {
    this.#classes = classes;
    this.results.colour(this.kept.layer, classes);
  }

  #offerPicture(names, showers) {
    const selects = [...document.querySelectorAll(".band")];
    const show = () => {
      this.keep({ bands: selects.map(({ selectedIndex }) => selectedIndex), brightness: $("brightness").valueAsNumber });
      for (const select of selects) select.title = select.value;
      for (const shower of showers) shower(this.kept);
    };
    selects.forEach((select, n) => {
      select.append(...names.map((name) => element("option", {}, name)));
      Object.assign(select, { selectedIndex: this.kept.bands[n], onchange: show });
    });
    $("bands").classList.toggle("long", names.some((name) => name.length > 7));
    Object.assign($("brightness"), { value: this.kept.brightness, onchange: show });
    this.showPicture = show;
    show();
  }

  /** The earlier date lies over the later, left of the divider. Returns the function that shows it. */
  #offerSwipe(map, scene) {
    const pane = map.createPane("before");
    const clip = () => {
      const { x } = map.containerPointToLayerPoint([(map.getSize().x * this.kept.divider) / 100, 0]);
      pane.style.clipPath = `polygon(-1e6px -1e6px, ${x}px -1e6px, ${x}px 1e6px, -1e6px 1e6px)`;
      $("swipe").style.setProperty("--at", `${this.kept.divider}%`);
    };
    const oninput = () => {
      this.keep({ divider: $("divider").valueAsNumber });
      clip();
    };
    Object.assign($("divider"), { value: this.kept.divider, oninput });
    pane.style.zIndex = 250;
    map.on("move moveend resize", clip);
    clip();
    const show = imageryOn(map, scene, "before");
    return (look) => show({ ...look, bands: look.bands.map((band) => band + scene.bands.length) });
  }

  #offerOverlay() {
    const show = () => {
      this.keep({ opacity: $("opacity").valueAsNumber, states: $("show-states").checked });
      $("map").style.setProperty("--opacity", this.kept.opacity / 100);
      $("map").classList.toggle("shows-states", this.kept.states);
    };
    Object.assign($("opacity"), { value: this.kept.opacity, oninput: show });
    Object.assign($("show-states"), { checked: this.kept.states, oninput: show });
    for (const button of $("layers").children) button.onclick = () => this.#showLayer(button.dataset.layer);
    show();
    this.#showLayer(this.kept.layer);
  }

  #showLayer(layer) {
    this.keep({ layer });
    for (const button of $("layers").children) button.ariaPressed = button.dataset.layer === layer;
    this.colourClasses(this.#classes);
    const ramp = RAMPS[layer];
    $("ramp").hidden = !ramp;
    if (!ramp) return;
    $("ramp").firstChild.style.background = `linear-gradient(to right, ${ramp.colours})`;
    $("ramp")
      .querySelectorAll("span")
      .forEach((end, n) => (end.textContent = ramp.ends[n]));
  }
}
