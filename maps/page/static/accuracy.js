// How good the map is: by random points where there are any, and until then by held-out polygons.
import { $, counted, element, fill, percent, rounded, swatch } from "./elements.js";

const MATRIX_CLASSES = 8;

export function showAccuracy({ accuracy, measures, check, model }, classes, twoDates) {
  const assessment = measures?.assessment;
  const byPolygons = typeof accuracy?.overall === "number";
  const inColour = (rows) => rows.map((each) => ({ ...each, ...classes.find(({ code }) => code === each.code) }));
  let [overall, tested, table] = ["", "Draw two polygons of a class, and each will test the other.", () => ""];
  if (twoDates) tested = "Check random points to measure the changed area, with its margin.";
  if (assessment) {
    overall = rounded(100 * assessment.overall, 100 * assessment.margin).join("% ± ") + (assessment.rough ? "*" : "");
    tested = `of the map is right, by ${counted(assessment.points, "random point")}`;
    if (assessment.skipped) tested += `; ${assessment.skipped} skipped, which may bias it`;
    table = () => estimatesTable(inColour(assessment.classes));
  } else if (byPolygons) {
    overall = percent(accuracy.overall);
    tested = "Optimistic: held-out polygons are easier than the scene around them.";
    table = () => confusionTable(accuracy.confusion, inColour(accuracy.classes));
  }
  Object.assign($("overall"), { textContent: overall, hidden: !overall });
  $("tested").textContent = tested;
  $("accuracy").dataset.by = assessment ? "points" : "polygons";
  fill($("confusion"), [assessment ?? accuracy, classes], () => [table()]);
  const notes = [...(assessment?.warnings ?? []), measures?.problem].filter(Boolean);
  const advice = adviceOn(assessment, check);
  fill($("advice"), [advice, notes], () => [
    ...(advice ? [element("p", { className: "muted" }, advice)] : []),
    ...notes.map((text) => element("p", { className: "warning" }, text)),
  ]);
  $("start-check").hidden = !check || !classes.length;
  $("start-check").disabled = !model || (check?.point === null && !check.more);
  $("start-check").textContent = invitation(check);
}

function adviceOn(assessment, check) {
  if (assessment) {
    const halving = `Margins are for 95% confidence. ${counted(assessment.more_points, "more point")} would halve them.`;
    const anyRough = assessment.rough || assessment.classes.some(({ rough }) => rough.length);
    return anyRough ? `${halving} A star marks one with too few points behind it to trust.` : halving;
  }
  return check?.answered ? "The estimates appear once every mapped class has two checked points." : "";
}

function invitation(check) {
  const done = check?.answered + check?.skipped;
  if (!done) return "Check the map";
  if (done < check.total) return `Go on checking: ${done} of ${check.total} points`;
  return check.more ? `Check ${counted(check.more, "more point")}` : "Every point is checked";
}

const nameCell = (each) => element("th", { className: "clip", title: each.name }, swatch(each), element("span", {}, each.name));

function estimatesTable(rows) {
  const cell = (value, margin, rough, unit = "%") => {
    if (value === null) return element("td", { className: "muted" }, "–");
    const [shown, within] = unit ? rounded(100 * value, 100 * margin) : rounded(value, margin);
    return element("td", { className: rough ? "muted" : "" }, shown + unit, element("small", { className: "muted" }, `± ${within}${rough ? "*" : ""}`));
  };
  const onEarth = rows[0].hectares !== null;
  const heads = [
    ["", ""],
    ["Precision", "How much of what is mapped as this class truly is"],
    ["Recall", "How much of this class the map finds"],
    [onEarth ? "Hectares" : "Share", "The class's true area, estimated from the points"],
  ];
  const body = rows.map((each) =>
    element(
      "tr",
      {},
      nameCell(each),
      cell(each.precision, each.precision_margin, each.rough.includes("precision")),
      cell(each.recall, each.recall_margin, each.rough.includes("recall")),
      onEarth
        ? cell(each.hectares, each.margin, each.rough.includes("share"), "")
        : cell(each.share, each.share_margin, each.rough.includes("share")),
    ),
  );
  const head = element("tr", {}, ...heads.map(([text, title]) => element("td", { className: "muted", title }, text)));
  return element("table", { className: "estimates" }, head, ...body);
}

/** Each row is a labelled class, in percent. With too many classes, only the diagonal is shown. */
function confusionTable(confusion, rows) {
  const whole = rows.length <= MATRIX_CLASSES;
  const heads = (whole ? rows.map(swatch) : ["itself"]).map((head) => element("th", {}, head));
  const body = rows.map((each, row) => {
    const pixels = confusion[row];
    const total = pixels.reduce((sum, n) => sum + n, 0);
    const cells = (whole ? [...rows.keys()] : [row]).map((column) => {
      const share = total && pixels[column] / total;
      const title = `${counted(pixels[column], "pixel")} of ${each.name} mapped as ${rows[column].name}`;
      const cell = element("td", { title }, share ? Math.round(100 * share) || "<1" : "·");
      cell.dataset.tone = row === column ? "good" : "bad";
      cell.style.setProperty("--share", `${(row === column ? 28 : 60) * Math.sqrt(share)}%`);
      return cell;
    });
    const untested = element("td", { colSpan: cells.length, className: "muted" }, "needs a second polygon");
    return element("tr", {}, nameCell(each), ...(total ? cells : [untested]));
  });
  const head = element("tr", {}, element("td", { className: "muted" }, "% mapped as"), ...heads);
  return element("table", {}, head, ...body);
}
