// The classified tiles. Each keeps its last picture until a newer one arrives, so the layer
// never blanks; and each is coloured here, so a new colour or layer needs no worker.
import { L, tileOptions } from "./view.js";

const HEADER_BYTES = 16;
const UNCHANGED = 1;

export const RAMPS = {
  confidence: {
    from: 40,
    to: 100,
    ends: ["40% or less", "certain"],
    colours: ["#ff5d47ff", "#ffc14dff", "#35507aff", "#16233aff"],
  },
  strength: {
    layer: "unlike",
    from: 40,
    to: 220,
    ends: ["no change", "twice the threshold"],
    colours: ["#16233aff", "#b46fe0ff", "#ff6ec7ff", "#fff3b0ff"],
  },
  unlike: {
    from: 80,
    to: 200,
    ends: ["like a class", "unlike anything trained"],
    colours: ["#16233aff", "#b46fe0ff", "#ff6ec7ff", "#fff3b0ff"],
  },
};

const channels = (colour) => colour.match(/\w\w/g).map((pair) => parseInt(pair, 16));
const packed = (rgba) => new Uint32Array(Uint8Array.from(rgba).buffer)[0];

function rampTable({ from, to, colours }) {
  const stops = colours.map(channels);
  return Uint32Array.from({ length: 256 }, (_, value) => {
    const along = Math.min(Math.max((value - from) / (to - from), 0), 0.9999) * (stops.length - 1);
    const [low, high] = stops.slice(Math.floor(along));
    return value && packed(low.map((channel, n) => channel + (high[n] - channel) * (along % 1)));
  });
}

function classTable(classes) {
  // A tile function's classes have no names, and take their colours from their codes.
  const spare = (code) => [0, 2, 4].map((n) => 150 + 100 * Math.sin(code * 2.4 + n));
  const table = new Uint32Array(65536);
  if (!classes.length) for (let code = 1; code < 256; code++) table[code] = packed([...spare(code), 255]);
  for (const { code, colour } of classes) table[code] = packed(channels(`${colour}ff`));
  return table;
}

async function unpack(bytes, pixels) {
  const inflated = new Blob([bytes.subarray(1)]).stream().pipeThrough(new DecompressionStream("deflate"));
  const buffer = await new Response(inflated).arrayBuffer();
  const classes = new (bytes[0] === 2 ? Uint16Array : Uint8Array)(buffer, 0, pixels);
  const others = new Uint8Array(buffer, classes.byteLength);
  return { classes, confidence: others.subarray(0, pixels), unlike: others.subarray(pixels) };
}

export class Results {
  #tiles = new Map();
  #status = { model: 0, leased: [], failed: [] };
  #layer = "classes";
  #table = classTable([]);

  constructor(map, scene, send) {
    this.scene = scene;
    this.send = send;
    map.createPane("results").style.zIndex = 300;
    const grid = L.gridLayer({ ...tileOptions(scene), pane: "results", updateWhenZooming: false });
    grid.createTile = ({ x, y, z }, done) => this.#create([-z || 0, x, y], done);
    grid.on("tileunload", ({ tile }) => this.#forget(tile));
    grid.addTo(map);
  }

  /** After a reconnection the server knows nothing of what is on show. */
  askAgain() {
    for (const { at } of this.#tiles.values()) this.send({ show: at });
  }

  colour(layer, classes) {
    this.#layer = RAMPS[layer]?.layer ?? layer;
    this.#table = layer === "classes" ? classTable(classes) : rampTable(RAMPS[layer]);
    if (this.scene.twoDates && layer === "classes") this.#table[UNCHANGED] = 0; // the dates show through
    this.#tiles.forEach((tile) => this.#paint(tile));
  }

  follow(status) {
    this.#status = status;
    this.#tiles.forEach((tile) => this.#mark(tile));
  }

  async receive(frame) {
    const [level, x, y, model] = new Uint32Array(frame, 0, 4);
    const tile = this.#tiles.get([level, x, y].join());
    if (!tile) return;
    const bytes = new Uint8Array(frame, HEADER_BYTES);
    const turn = ++tile.turns;
    const layers = bytes.length ? await unpack(bytes, tile.canvas.width * tile.canvas.height) : null;
    if (turn !== tile.turns) return; // a later frame overtook this one
    Object.assign(tile, { layers, model, skipped: !layers });
    this.#paint(tile);
    this.#mark(tile);
    // Leaflet keeps the tiles of the last zoom level until it hears that this one is ready.
    tile.ready?.();
    tile.ready = null;
  }

  /** What is known of the pixel at a full-resolution column and row. */
  pixel(level, column, row) {
    const [x, y, size] = [column >> level, row >> level, this.scene.tileSize];
    const tile = this.#tiles.get([level, Math.floor(x / size), Math.floor(y / size)].join());
    const index = (y % size) * tile?.canvas.width + (x % size);
    const { classes, confidence, unlike } = tile?.layers ?? {};
    return {
      code: classes?.[index],
      confidence: confidence?.[index],
      unlike: unlike?.[index],
      cause: tile?.cause,
    };
  }

  #create(at, done) {
    const [level, x, y] = at;
    const { width, height, tileSize } = this.scene;
    const side = (pixels, n) => Math.min(Math.ceil(pixels / 2 ** level) - n * tileSize, tileSize);
    const element = L.DomUtil.create("div", "map-tile");
    const canvas = L.DomUtil.create("canvas", "", element);
    Object.assign(canvas, { width: side(width, x), height: side(height, y) });
    element.style.cssText = `--width: ${canvas.width}px; --height: ${canvas.height}px`;
    element.dataset.tile = at.join();
    const tile = { at, element, canvas, turns: 0, ready: () => done(null, element) };
    this.#tiles.set(element.dataset.tile, tile);
    this.#mark(tile);
    this.send({ show: at });
    return element;
  }

  #forget(element) {
    const tile = this.#tiles.get(element.dataset.tile);
    if (tile?.element !== element) return;
    this.#tiles.delete(element.dataset.tile);
    this.send({ hide: tile.at });
  }

  #paint({ canvas, layers }) {
    if (!layers) return;
    const picture = new ImageData(canvas.width, canvas.height);
    const [pixels, values, table] = [new Uint32Array(picture.data.buffer), layers[this.#layer], this.#table];
    for (let n = 0; n < values.length; n++) pixels[n] = table[values[n]];
    canvas.getContext("2d").putImageData(picture, 0, 0);
  }

  #mark(tile) {
    const { model, leased, failed } = this.#status;
    const isThis = (other) => tile.at.every((value, n) => value === other[n]);
    tile.cause = failed.find(isThis)?.[3];
    let state = tile.layers ? "outdated" : "waiting";
    if (tile.skipped) state = "skipped";
    else if (tile.model === model) state = "done";
    else if (tile.cause) state = "failed";
    else if (leased.some(isThis)) state = "working";
    tile.element.dataset.state = state;
  }
}
