// The map page. The server holds the labels and the tiles; this file joins it to the parts.
import { showAccuracy } from "./accuracy.js";
import { Checking } from "./check.js";
import { showClasses, showMeasures } from "./classes.js";
import { Display } from "./display.js";
import { Drawing } from "./drawing.js";
import { $, counted, element } from "./elements.js";
import { Plan } from "./plan.js";
import { showProgress } from "./progress.js";
import { Results } from "./results.js";
import { Server } from "./server.js";
import { L, createMap, sceneBounds, viewOf } from "./view.js";

const NOTICE_MS = 6000;
const VIEW_INTERVAL_MS = 100;

let scene, map, results, drawing, plan, display, checking;
let labels = null;
let status = null;
let chosenCode = null;
let nameBeingAdded = null;
let notice = null;

const server = new Server({
  scene: takeScene,
  labels: takeLabels,
  status: takeStatus,
  tile: (frame) => results.receive(frame),
  lost: () => showProgress(null),
  refusal: (text) => tell(text, "bad"),
});
const edit = (change) => server.edit(change);
const chosen = () => labels?.classes.find(({ code }) => code === chosenCode);
const sendView = () => server.send({ view: viewOf(map, scene) });

function takeScene(message) {
  if (scene && scene.key !== message.key) return location.reload();
  if (scene) results.askAgain();
  else open(message);
  $("warnings").replaceChildren(...message.warnings.map((text) => element("p", { className: "warning" }, text)));
  $("warnings").hidden = !message.warnings.length;
  return sendView();
}

/** Only this tab's own doing changes the class that it draws. */
function takeLabels(message) {
  const before = labels;
  labels = message;
  const isNew = ({ code }) => !before?.classes.some((each) => each.code === code);
  const added = labels.classes.find((each) => isNew(each) && each.name === nameBeingAdded);
  if (added) nameBeingAdded = null;
  showClasses(labels, choose, edit);
  display.colourClasses(labels.classes);
  drawing.show(labels);
  $("smooth").value = labels.smooth;
  showThreshold(labels.threshold);
  const lostItsClass = !chosen() && drawing.active;
  choose((added ?? chosen() ?? (lostItsClass ? null : labels.classes[0]))?.code);
  showPanels();
}

function showThreshold(factor) {
  $("threshold").value = Math.log2(factor);
  $("threshold-factor").textContent = `× ${factor.toFixed(2)}`;
}

function takeStatus(message) {
  if (status && message.export?.state !== status.export?.state) tellOfExport(message.export ?? {});
  status = message;
  if (scene.draft !== status.draft) {
    scene.draft = status.draft;
    display.showPicture();
  }
  $("map").classList.toggle("has-model", status.model !== 0);
  results.follow(status);
  plan.follow(status);
  drawing.markBarren(status.barren);
  showProgress(status);
  showPanels();
}

function tellOfExport({ state, path, cause, failed, report }) {
  if (state === "failed") tell(cause, "bad");
  if (state !== "done") return;
  const parts = [`Saved as ${path}`, report.length && "with its assessment", failed && `without ${counted(failed, "failed tile")}`];
  tell(parts.filter(Boolean).join(", "), failed ? "warn" : "good");
}

function showPanels() {
  const checkedIn = status?.check?.file ? `, and the check in ${status.check.file}` : "";
  $("saved").textContent = `Labels are saved as you draw, in ${labels.file}${checkedIn}`;
  showMeasures(labels.examples, status?.measures);
  document.body.classList.toggle("outdated", !status?.measures?.hold);
  $("accuracy").hidden = !scene.learns && !status?.measures?.assessment;
  if (status) showAccuracy(status, labels.classes, scene.twoDates);
  checking.follow(status?.check, labels.classes);
  showTools();
  showHint();
}

function open(message) {
  scene = message;
  document.title = `${scene.name} · Eigenwatch`;
  $("scene-name").textContent = scene.name;
  $("scene-size").textContent =
    `${scene.width.toLocaleString("en")} × ${counted(scene.height, "pixel")} · ${counted(scene.bands.length, "band")}`;
  for (const part of document.querySelectorAll(".for-learning")) part.hidden = !scene.learns;
  for (const part of document.querySelectorAll(".for-change")) part.hidden = !scene.twoDates;
  for (const part of document.querySelectorAll(".for-one-date")) part.hidden = scene.twoDates;
  if (scene.twoDates) $("class-name").placeholder = "Kind of change, such as flood";
  map = createMap($("map"), scene);
  results = new Results(map, scene, (asked) => server.send(asked));
  plan = new Plan($("plan"), map, scene);
  display = new Display(map, scene, results, plan);
  drawing = new Drawing(map, edit, showTools, tell);
  checking = new Checking(map, server, () => drawing.suspend(checking.active));
  chosenCode = display.kept.chosenCode;
  map.on("moveend", sendView).on("move", L.Util.throttle(sendView, VIEW_INTERVAL_MS));
  map.on("mousemove", showReadout).on("mouseout", () => ($("readout").hidden = true));
  bindControls();
}

function bindControls() {
  $("draw").onclick = () => drawing.setActive(!drawing.active);
  $("finish").onclick = () => drawing.finish();
  $("undo").onclick = () => drawing.undoCorner() || edit({ do: "undo" });
  $("redo").onclick = () => edit({ do: "redo" });
  $("erase").onclick = () => edit({ do: "erase", id: drawing.picked.feature.id });
  $("relabel").onclick = () => edit({ do: "relabel", id: drawing.picked.feature.id, code: chosenCode });
  $("export").onclick = () => server.ask("export");
  $("smooth").onchange = async () => {
    if (!(await edit({ do: "smooth", size: Number($("smooth").value) }))) $("smooth").value = labels.smooth;
  };
  const factor = () => Number((2 ** $("threshold").valueAsNumber).toFixed(2));
  $("threshold").oninput = () => showThreshold(factor());
  $("threshold").onchange = async () => (await edit({ do: "threshold", factor: factor() })) || showThreshold(labels.threshold);
  $("new-class").onsubmit = async (event) => {
    event.preventDefault();
    const typed = $("class-name").value;
    nameBeingAdded = typed.trim().replace(/\s+/g, " ").normalize();
    $("class-name").value = "";
    $("class-name").blur();
    if (await edit({ do: "add_class", name: typed })) return;
    nameBeingAdded = null;
    $("class-name").value ||= typed;
  };
  // By the second click of a double click, the next point or class has moved under the pointer.
  const ignoreRepeat = (event) => event.detail > 1 && event.target.closest("button") && event.stopPropagation();
  document.querySelector("aside").addEventListener("click", ignoreRepeat, { capture: true });
  // Ahead of Leaflet, which takes some digits for zooming.
  document.addEventListener("keydown", takeKey, { capture: true });
}

function takeKey(event) {
  if (event.target.matches("input[type=text]:read-write") || event.altKey) return;
  const command = event.ctrlKey || event.metaKey;
  const key = `${command ? "ctrl+" : ""}${command && event.shiftKey ? "shift+" : ""}${event.key.toLowerCase()}`;
  const action = checking.active ? checking.actionOf(key) : drawingAction(key);
  if (!action) return;
  event.preventDefault();
  event.stopPropagation();
  if (!(event.repeat && checking.active)) action(); // a held key would answer unseen points
}

function drawingAction(key) {
  const numbered = labels?.classes[Number(key) - 1];
  if (numbered) return () => choose(numbered.code);
  const erase = () => drawing.undoCorner() || (drawing.picked && $("erase").click());
  return {
    d: () => $("draw").click(),
    enter: drawing.active && (() => drawing.finish()),
    escape: () => (drawing.active ? drawing.setActive(false) : drawing.pick(null)),
    delete: erase,
    backspace: erase,
    "ctrl+z": $("undo").onclick,
    "ctrl+y": $("redo").onclick,
    "ctrl+shift+z": $("redo").onclick,
  }[key];
}

function choose(code) {
  chosenCode = code;
  display.keep({ chosenCode });
  for (const row of $("classes").children) row.ariaCurrent = row.shown.code === code;
  drawing.use(chosen());
  showTools();
}

function showTools() {
  const [current, picked] = [chosen(), drawing?.picked?.feature];
  Object.assign($("draw"), { disabled: !current && !drawing.active, ariaPressed: drawing.active });
  $("draw").querySelector("i").style.background = current?.colour ?? "";
  $("draw").querySelector("span").textContent = `Draw ${current?.name ?? ""}`;
  $("finish").hidden = !drawing.active;
  $("erase").hidden = !picked;
  $("relabel").hidden = !picked || !current || picked.properties.code === current.code;
  $("relabel").firstChild.textContent = `Make it ${current?.name}`;
  $("undo").disabled = !status?.canUndo && !drawing.active;
  $("redo").disabled = !status?.canRedo;
}

function tell(text, tone) {
  const own = (notice = { text, tone });
  showHint();
  setTimeout(() => {
    if (notice === own) notice = null;
    showHint();
  }, NOTICE_MS);
}

function showHint() {
  const taught = new Set(labels.examples.map(({ properties }) => properties.code));
  let text = status?.trouble ?? status?.problem;
  if (status?.reading === "labels") text = "Reading the labels. The map is a draft until they are all in.";
  else if (scene.learns && labels.classes.length < 2) text = "Add two or more classes, such as water and forest.";
  else if (scene.learns && !scene.twoDates && taught.size < 2)
    text = "Choose a class and draw around an example of it. The map appears once two classes have one.";
  $("hint").textContent = notice?.text ?? text ?? "";
  $("hint").dataset.tone = notice?.tone ?? "";
  $("hint").hidden = !$("hint").textContent;
}

function showReadout({ latlng }) {
  const [column, row] = [latlng.lng, latlng.lat].map(Math.floor);
  const { code, confidence, unlike, cause } =
    status?.model && !checking.active ? results.pixel(viewOf(map, scene)[0], column, row) : {};
  const name = code && (labels.classes.find((each) => each.code === code)?.name ?? `class ${code}`);
  const parts = [`column ${column}, row ${row}`, name, confidence && `${confidence}% confident`];
  parts.push(scene.twoDates ? unlike && `${unlike}% of the threshold` : unlike > 100 && "unlike anything trained", cause && `failed: ${cause}`);
  $("readout").textContent = parts.filter(Boolean).join(" · ");
  $("readout").hidden = !sceneBounds(scene).contains(latlng);
}
