// The list of classes. Rows are changed in place, so another tab's edit disturbs no typing here.
import { $, counted, element, figure } from "./elements.js";

export function showClasses({ classes, fixed }, choose, edit) {
  const list = $("classes");
  const rows = new Map([...list.children].map((row) => [row.shown.code, row]));
  for (const [code, row] of rows) if (!classes.some((each) => each.code === code)) row.remove();
  classes.forEach((each, n) => {
    const row = rows.get(each.code) ?? newRow(each.code, choose, edit);
    const [colour, name, , remove] = row.children;
    if (row.shown?.colour !== each.colour) colour.value = each.colour;
    if (name.readOnly) name.value = each.name;
    colour.ariaLabel = `Colour of ${each.name}`;
    remove.title = `Remove ${each.name} and its polygons`;
    remove.style.visibility = fixed.includes(each.code) ? "hidden" : "";
    row.shown = each;
    if (list.children[n] !== row) list.insertBefore(row, list.children[n] ?? null);
  });
}

function newRow(code, choose, edit) {
  const colour = element("input", { type: "color" });
  const name = element("input", { type: "text", className: "grow", ariaLabel: "Class name", readOnly: true, maxLength: 128 });
  const remove = element("button", { className: "quiet" }, "×");
  const measure = element("span", { className: "muted measured" });
  const row = element("li", { className: "row", title: "Double-click, or press F2, to rename" }, colour, name, measure, remove);
  const startRenaming = () => {
    if (name.readOnly) name.select();
    name.readOnly = false;
  };
  const stopRenaming = async () => {
    if (name.readOnly) return;
    name.readOnly = true;
    name.setSelectionRange(0, 0);
    if (name.value !== row.shown.name && !(await edit({ do: "rename_class", code, name: name.value })))
      name.value = row.shown.name;
  };
  row.dataset.code = code;
  row.addEventListener("click", ({ target }) => target === remove || choose(code));
  name.addEventListener("focus", () => choose(code));
  name.addEventListener("dblclick", startRenaming);
  name.addEventListener("blur", stopRenaming);
  name.addEventListener("keydown", (event) => {
    if (event.key === "F2") startRenaming();
    if (name.readOnly || event.isComposing || !["Enter", "Escape"].includes(event.key)) return;
    event.stopPropagation(); // it is not meant for an unfinished polygon
    if (event.key === "Escape") name.value = row.shown.name;
    stopRenaming();
  });
  colour.addEventListener("change", async () => {
    if (!(await edit({ do: "recolour_class", code, colour: colour.value }))) colour.value = row.shown.colour;
  });
  remove.addEventListener("click", () => edit({ do: "remove_class", code }));
  return row;
}

/** Beside each class: its examples, and its area on the map once that is finished. */
export function showMeasures(examples, measures) {
  $("class-measure").textContent = [examples.length && "examples", measures && "mapped area"].filter(Boolean).join(" · ");
  for (const row of $("classes").children) {
    const { code } = row.shown;
    const area = measures?.areas.find((each) => each.code === code);
    const parts = area && !examples.length ? [] : [examples.filter(({ properties }) => properties.code === code).length];
    if (area) parts.push(area.hectares === null ? counted(area.pixels, "pixel") : `${figure(area.hectares)} ha`);
    row.querySelector("span").textContent = parts.join(" · ");
  }
}
