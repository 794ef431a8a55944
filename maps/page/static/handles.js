// Reshaping a polygon: drag a corner, click one to remove it, or drag the middle of a side.
import { cornerIcon } from "./pen.js";
import { L } from "./view.js";

export function handlesOf(polygon, reshaped) {
  const rings = polygon.getLatLngs();
  const redraw = () => polygon.setLatLngs(rings);
  const handle = (place, kind) => L.marker(place, { icon: cornerIcon(kind), draggable: true, keyboard: false });
  const movesCorner = (marker, ring, n) =>
    marker.on("dragend", reshaped).on("drag", () => {
      ring[n] = marker.getLatLng();
      redraw();
    });
  const handles = rings.flatMap((ring) =>
    ring.flatMap((place, n) => {
      const corner = movesCorner(handle(place), ring, n).on("click", () => {
        if (ring.length <= 3) return;
        ring.splice(n, 1);
        redraw();
        reshaped();
      });
      const between = L.latLngBounds(place, ring[(n + 1) % ring.length]).getCenter();
      const middle = movesCorner(handle(between, "new").setZIndexOffset(-1000), ring, n + 1);
      return [corner, middle.on("dragstart", () => ring.splice(n + 1, 0, between))];
    }),
  );
  const group = L.featureGroup(handles);
  return group.on("mousedown", () => {
    group.held = true;
    window.addEventListener("pointerup", () => (group.held = false), { once: true });
  });
}
