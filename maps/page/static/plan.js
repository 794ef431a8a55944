// A small picture of the whole scene: where the view is, and which parts are finished.
// It makes way while the view itself holds the whole scene.
import { imageryUrl, sceneBounds, viewOf } from "./view.js";

const [MOST_WIDTH, MOST_HEIGHT] = [230, 160];
const VEILS = ["#0c1016ee", "#0c1016aa", "#0000"]; // skipped, waiting, done

export class Plan {
  #picture = new Image();
  #status = null;

  constructor(canvas, map, scene) {
    Object.assign(this, { canvas, map, scene });
    const scale = Math.min(MOST_WIDTH / scene.width, MOST_HEIGHT / scene.height);
    const [width, height] = [scene.width, scene.height].map((side) => Math.max(Math.round(side * scale), 4));
    Object.assign(canvas.style, { width: `${width}px`, height: `${height}px` });
    Object.assign(canvas, { width: 2 * width, height: 2 * height });
    canvas.onclick = ({ offsetX, offsetY }) =>
      map.setView([(offsetY / height) * scene.height, (offsetX / width) * scene.width], map.getZoom(), {
        animate: false,
      });
    this.#picture.onload = () => this.#draw();
    map.on("move", () => this.#draw());
    map.on("moveend", () => (canvas.hidden = map.getBounds().contains(sceneBounds(scene))));
  }

  showPicture(look) {
    this.#picture.src = imageryUrl(this.scene, look, this.scene.levels - 1, 0, 0);
  }

  follow(status) {
    this.#status = status;
    this.#draw();
  }

  #draw() {
    const { canvas, scene } = this;
    const [pen, scale] = [canvas.getContext("2d"), canvas.width / scene.width];
    const onCanvas = (pixels) => Math.round(pixels * scale);
    const side = onCanvas(scene.tileSize * 2 ** (scene.levels - 1));
    pen.clearRect(0, 0, canvas.width, canvas.height);
    if (this.#picture.naturalWidth) pen.drawImage(this.#picture, 0, 0, side, side);
    if (this.#status?.model) {
      const { columns, cellPixels, cells } = this.#status.plan;
      [...atob(cells)].forEach((cell, n) => {
        const [x, y] = [n % columns, Math.floor(n / columns)];
        const [left, top, right, bottom] = [x, y, x + 1, y + 1].map((edge) => onCanvas(edge * cellPixels));
        pen.fillStyle = VEILS[cell.charCodeAt(0)];
        pen.fillRect(left, top, right - left, bottom - top);
      });
    }
    const [left, top, right, bottom] = viewOf(this.map, scene).slice(1).map(onCanvas);
    Object.assign(pen, { strokeStyle: "#fff", lineWidth: 3 });
    pen.strokeRect(left, top, right - left, bottom - top);
  }
}
