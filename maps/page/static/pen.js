// The unfinished polygon.
import { L } from "./view.js";

const SLIP_PIXELS = 12; // a quick hand is still moving as it clicks; any further is a pan
const CLOSING_PIXELS = 10;
const DOUBLE_CLICK_PIXELS = 2;

export const cornerIcon = (className = "") => L.divIcon({ iconSize: [10, 10], className: `corner ${className}` });

export class Pen {
  corners = [];
  suspended = false;
  #active = false;
  #press = null;
  #pointer = null;
  #line = L.polyline([], { weight: 2, interactive: false, className: "unfinished" });
  #marks = L.layerGroup();

  constructor(map, close) {
    Object.assign(this, { map, close });
    map.addLayer(this.#line).addLayer(this.#marks);
    // Leaflet's own click is lost as soon as the pointer slips by three pixels.
    map.getContainer().addEventListener("pointerdown", (event) => {
      const wanted = event.isPrimary && !event.button && !event.target.closest(".leaflet-control");
      this.#press = wanted && { x: event.clientX, y: event.clientY, place: map.mouseEventToLatLng(event) };
    });
    window.addEventListener("pointerup", ({ clientX, clientY }) => {
      const press = this.#press;
      this.#press = null;
      if (this.#active && !this.suspended && press && Math.hypot(clientX - press.x, clientY - press.y) <= SLIP_PIXELS)
        this.#click(press.place);
    });
    map.on("mousemove", ({ latlng }) => {
      this.#pointer = latlng;
      if (this.corners.length) this.#drawLine();
    });
  }

  get active() {
    return this.#active;
  }

  set active(active) {
    this.#active = active;
    this.map.getContainer().classList.toggle("drawing", active);
    if (!active) this.setCorners([]);
  }

  set colour(color) {
    this.#line.setStyle({ color });
  }

  setCorners(corners) {
    this.corners = corners;
    this.#marks.clearLayers();
    for (const corner of corners)
      L.marker(corner, { icon: cornerIcon(), interactive: false, keyboard: false }).addTo(this.#marks);
    this.#drawLine();
  }

  #click(place) {
    const apart = (one, other) => this.map.project(one).distanceTo(this.map.project(other));
    const [first, ...others] = this.corners;
    const repeated = first && apart(place, this.corners.at(-1)) <= DOUBLE_CLICK_PIXELS;
    // In a small polygon, every corner is near the first.
    const reach = Math.min(CLOSING_PIXELS, ...others.map((other) => apart(first, other) / 2));
    if (others.length >= 2 && (repeated || apart(place, first) <= reach)) this.close();
    else if (!repeated) this.setCorners([...this.corners, place]);
  }

  #drawLine() {
    this.#line.setLatLngs(this.corners.length ? [...this.corners, this.#pointer ?? this.corners[0]] : []);
  }
}
