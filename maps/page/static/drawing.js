// The examples on the map: drawing a polygon, and picking one to reshape, relabel or delete.
import { handlesOf } from "./handles.js";
import { Pen } from "./pen.js";
import { L } from "./view.js";

const pixelsOf = (ring) => ring.map(({ lat, lng }) => [lng, lat]);

export class Drawing {
  picked = null;
  #chosen = null;
  #handles = null;
  #layers = new Map();
  #colours = new Map();
  #barren = new Set();

  constructor(map, edit, changed, tell) {
    Object.assign(this, { map, edit, changed, tell, pen: new Pen(map, () => this.finish()) });
    map.on("click", () => this.pick(null));
  }

  get active() {
    return this.pen.active;
  }

  /** The class to draw. A change of class keeps the corners, as does the loss of it. */
  use(chosen) {
    this.#chosen = chosen;
    this.pen.colour = chosen?.colour ?? "#fff";
  }

  /** Draw examples one after another, or stop. */
  setActive(active) {
    this.pen.active = active;
    if (active) this.pick(null);
    this.changed();
  }

  /** An unfinished polygon waits meanwhile. */
  suspend(suspended) {
    this.pen.suspended = suspended;
    if (suspended) this.pick(null);
  }

  async finish() {
    const { corners } = this.pen;
    if (corners.length < 3) return this.tell(`A polygon needs three corners, and this has ${corners.length}`, "warn");
    if (!this.#chosen) return this.tell("Its class has been removed: choose another, then press Enter", "warn");
    this.pen.setCorners([]);
    const saved = await this.edit({ do: "draw", code: this.#chosen.code, rings: [pixelsOf(corners)] });
    if (!saved && this.active && !this.pen.corners.length) this.pen.setCorners(corners);
  }

  /** Take back the last corner of an unfinished polygon, if there is one. */
  undoCorner() {
    const { corners } = this.pen;
    this.pen.setCorners(corners.slice(0, -1));
    return corners.length > 0;
  }

  /** Only shapes that have changed are replaced, so an edit elsewhere disturbs no reshaping here. */
  show({ classes, examples }) {
    const pickedId = this.picked?.feature.id;
    const wanted = new Map(examples.map((feature) => [feature.id, feature]));
    this.#colours = new Map(classes.map(({ code, colour }) => [code, colour]));
    const inHand = (layer) => layer === this.picked && this.#handles?.held && wanted.has(pickedId);
    for (const [id, layer] of this.#layers)
      if (!inHand(layer) && JSON.stringify(wanted.get(id)?.geometry) !== layer.drawnAs) this.#remove(layer);
    for (const feature of examples) (this.#layers.get(feature.id) ?? this.#add(feature)).feature = feature;
    this.#layers.forEach((layer) => this.#style(layer));
    if (!this.picked) this.pick(this.#layers.get(pickedId));
  }

  /** Dash the examples that cover no data, and so teach nothing. */
  markBarren(ids) {
    if (!ids.length && !this.#barren.size) return;
    this.#barren = new Set(ids);
    this.#layers.forEach((layer) => this.#style(layer));
  }

  pick(layer) {
    const before = this.picked;
    this.#handles?.remove();
    this.#handles = null;
    this.picked = layer;
    if (layer?.feature.geometry.type === "Polygon")
      this.#handles = handlesOf(layer, () => this.#reshape(layer)).addTo(this.map);
    for (const each of [before, layer]) if (each) this.#style(each);
    this.changed();
  }

  async #reshape(layer) {
    this.pick(layer);
    const { id } = layer.feature;
    if (await this.edit({ do: "reshape", id, rings: layer.getLatLngs().map(pixelsOf) })) return;
    if (this.#layers.get(id) !== layer) return;
    this.#remove(layer);
    this.pick(this.#add(layer.feature));
  }

  #add(feature) {
    const layer = L.GeoJSON.geometryToLayer(feature, {
      className: "example",
      bubblingMouseEvents: false,
      pointToLayer: (_, place) => L.circleMarker(place, { radius: 4, className: "example", bubblingMouseEvents: false }),
    });
    this.#layers.set(feature.id, Object.assign(layer, { feature, drawnAs: JSON.stringify(feature.geometry) }));
    return layer.on("click", () => this.pick(layer)).addTo(this.map);
  }

  #remove(layer) {
    if (layer === this.picked) this.pick(null);
    this.#layers.delete(layer.remove().feature.id);
  }

  #style(layer) {
    const { id, properties } = layer.feature;
    layer.setStyle({
      color: "#fff",
      fillColor: this.#colours.get(properties.code),
      dashArray: this.#barren.has(id) ? "3 4" : null,
      ...(layer === this.picked ? { weight: 3, fillOpacity: 0.2 } : { weight: 1.5, fillOpacity: 0.7 }),
    });
  }
}
