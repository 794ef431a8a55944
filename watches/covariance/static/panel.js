// The panel of a watch on a covariance, and the list of its models' rebuilds.
"use strict";

const UNFOLDED_WATCHES = 4;

KINDS.covariance = {
  panels: (watches, page) => watches.map((watch, rank) => modelPanel(watch, watch.kept, rank, page)),
  tile: (kept) => ["Rebuilds", whole(total(kept, "alert_count")), "of the model, which are routine"],
  list: ["Rebuilds", "alerts", rebuildEntry],
};

function modelPanel(watch, kept, rank, page) {
  const facts = [
    counted(kept.columns.length, "column") + (watch.transformed ? `, ${watch.transformed} transformed` : ""),
    `window ${watch.window}`,
    `tolerance ${figure(kept.model.tolerance)}`,
    `${watch.strategy} strategy`,
    `model of ${counted(kept.model.rows, "row")} from ${page.axis.name(kept.models.at(-1).at)}`,
  ];
  const [button, open] = page.fold(`watch-${watch.name}`, rank < UNFOLDED_WATCHES,
    html("h3.title.clip", {}, watch.name), html("span.muted.clip.grow", {}, facts.join(" · ")));
  return html("article.panel.stack.watch", { "data-key": `panel-${watch.name}` },
    button,
    watch.empty && html("p.toned", { "data-tone": "warn" }, "No node has rows now. This is the last model."),
    open && modelCharts(watch, kept, page));
}

function modelCharts(watch, kept, page) {
  const common = { ...timeline(watch, page), points: inForce(kept.models, page.span) };
  const { alerts = [], model } = kept;
  const [button, open] = page.fold(`model-${watch.name}`, false,
    html("span.muted", {}, "Means, spreads and correlations of the latest model"));
  return [
    html("div.charts", {},
      captioned("Eigenvalues", "variance along each axis", eigenvalueChart(kept, common)),
      loadingsFigure(watch, kept, common, page),
      captioned("Rebuilds", "how far the fleet was from its model",
        stemChart({ ...common, label: "Rebuilds", alerts, tolerance: model.tolerance }),
        null, "Rebuilds are routine, and page nobody. Most come before the fleet strays as far as the tolerance.")),
    button,
    open && modelTable(model, kept.columns.length),
  ];
}

function eigenvalueChart(kept, common) {
  const series = kept.models.at(-1).values.map((_, index) => ({
    name: `axis ${index + 1}`,
    valueOf: (model) => model.values[index],
  }));
  // What lies far below a model's largest value is rounding in a flat column.
  const real = ({ values }) => values.filter((value) => value > 1e-14 * values[0]);
  const scale = logScale(common.points.flatMap(real));
  return stepChart({ ...common, label: "Eigenvalues", series, scale, write: figure });
}

/** Draws the columns that weigh most in the period shown. */
function loadingsFigure(watch, kept, common, page) {
  const { axes } = common.points.at(-1) ?? kept.models.at(-1);
  const names = axes.map(({ rank }) => String(rank));
  // Three columns show best in their plane's normal. An axis that is all one column shows nothing.
  const mixed = axes.findIndex(({ loadings }) => Object.values(loadings).every((l) => l * l < 0.9));
  const first = names.at(kept.columns.length === 3 ? -1 : Math.max(mixed, 0));
  const [choices, name] = page.choose(`axis-${watch.name}`, names, first);
  const index = names.indexOf(name);
  const weights = new Map();
  for (const model of common.points) {
    for (const [column, loading] of Object.entries(model.axes[index].loadings)) {
      weights.set(column, (weights.get(column) ?? 0) + loading ** 2);
    }
  }
  const heaviest = [...weights.keys()].sort((a, b) => weights.get(b) - weights.get(a));
  const series = heaviest.slice(0, SERIES_COLOURS.length).sort((a, b) => a - b).map((column) => ({
    name: kept.columns[column],
    valueOf: (model) => model.axes[index].loadings[column],
  }));
  const scale = linearScale(-1.05, 1.05);
  const chart = stepChart({ ...common, label: "Loadings", series, scale, write: signed });
  return captioned("Loadings", `axis ${name}, ${percent(axes[index].share)} of variance`, chart, choices);
}

function modelTable({ columns, mean, spread, correlation }, total) {
  const cell = (r, row, column) => row === column
    ? html("td.cell")
    : html("td.cell", { style: correlationShade(r), title: `${columns[row]} · ${columns[column]}` }, signed(r));
  const table = html("table", {},
    html("tr", {}, html("th"), html("th", {}, "mean"), html("th.spread", {}, "spread"),
      columns.map((name) => html("th.cell.clip", { title: name }, name))),
    columns.map((name, row) => html("tr", {},
      html("td.clip", { title: name }, name),
      html("td", {}, figure(mean[row], 4)),
      html("td.spread", {}, figure(spread[row])),
      correlation[row].map((r, column) => cell(r, row, column)))));
  const note = `The ${columns.length} of ${total} columns that are most correlated with others.`;
  return html("div.model", {}, table, total > columns.length && html("p.fine", {}, note));
}

function rebuildEntry(alert, page) {
  const leading = (parts, most) => parts.slice(0, most).map((p) => `${p.name} (${percent(p.share)})`);
  const line = present([
    page.data.watches.length > 1 && alert.watch,
    leading(alert.columns, 3).join(", "),
    leading(alert.nodes, 1),
  ]).join("\u2002·\u2002");
  const aside = html("span.muted", {}, `divergence ${figure(alert.divergence)}`);
  const key = `alert-${alert.watch}-${alert.epoch}`;
  return foldedEntry(key, alert.at, line, aside, () => changeDetail(alert), page);
}
