// Leaflet in the scene's own pixels: latitude is the row, longitude the column, and zoom is minus
// the level.
export const { L } = window;

const MARGIN_PIXELS = 14;

export const sceneBounds = (scene) => L.latLngBounds([0, 0], [scene.height, scene.width]);

export function tileOptions(scene) {
  const top = 1 - scene.levels;
  const zooms = { minNativeZoom: top, maxNativeZoom: 0, minZoom: top - 2, maxZoom: 5 };
  return { ...zooms, tileSize: scene.tileSize, bounds: sceneBounds(scene) };
}

export function createMap(container, scene) {
  const crs = L.extend({}, L.CRS.Simple, { transformation: new L.Transformation(1, 0, 1, 0) });
  const { minZoom, maxZoom } = tileOptions(scene);
  const controls = { attributionControl: false, zoomControl: false, doubleClickZoom: false };
  const map = L.map(container, { crs, minZoom, maxZoom, ...controls });
  L.control.zoom({ position: "topright" }).addTo(map);
  return map;
}

/** As large as the scene can be, clear of the toolbar above and of the panel in the corner. */
export function showWhole(map, scene, toolbar, corner) {
  const [size, top] = [map.getSize(), toolbar.offsetHeight + 2 * MARGIN_PIXELS];
  const besideOrAbove = [
    [corner.offsetWidth + 2 * MARGIN_PIXELS, MARGIN_PIXELS],
    [MARGIN_PIXELS, corner.offsetHeight + 2 * MARGIN_PIXELS],
  ];
  const scale = ([right, bottom]) =>
    Math.min((size.x - MARGIN_PIXELS - right) / scene.width, (size.y - top - bottom) / scene.height);
  const [paddingBottomRight] = besideOrAbove.sort((one, other) => scale(other) - scale(one));
  const padding = { paddingTopLeft: [MARGIN_PIXELS, top], paddingBottomRight };
  betweenZooms(map, () => map.fitBounds(sceneBounds(scene), { ...padding, animate: false }));
}

export function returnTo(map, [centre, zoom]) {
  betweenZooms(map, () => map.setView(centre, zoom, { animate: false }));
}

/** The analyst's own zooming stops at whole steps, where pixels are sharp. */
function betweenZooms(map, move) {
  map.options.zoomSnap = 1 / 8;
  move();
  map.options.zoomSnap = 1;
}

/** The level on show, and the edges of the view in full-resolution pixels. */
export function viewOf(map, scene) {
  const level = Math.min(Math.max(-Math.round(map.getZoom()), 0), scene.levels - 1);
  const edges = map.getBounds();
  const near = [edges.getWest(), edges.getSouth()].map(Math.floor);
  return [level, ...near, ...[edges.getEast(), edges.getNorth()].map(Math.ceil)];
}

export function imageryUrl(scene, { bands, brightness }, level, x, y) {
  return `/map/imagery/${bands.join("-")}/${brightness}/${level}/${x}/${y}.png?run=${scene.run}${scene.draft ? "&draft" : ""}`;
}

/** Returns a function that shows three bands. The old picture stays until the new has loaded. */
export function imageryOn(map, scene, pane = "tilePane") {
  const layers = [];
  return ({ bands, brightness }) => {
    const layer = L.tileLayer("", { ...tileOptions(scene), zIndex: 1, pane });
    layer.getTileUrl = ({ x, y, z }) => imageryUrl(scene, { bands, brightness }, -z, x, y);
    layer.once("load", () => layers.splice(0, layers.indexOf(layer)).forEach((old) => old.remove()));
    layers.push(layer.addTo(map));
  };
}
