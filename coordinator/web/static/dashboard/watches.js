// A panel for each watch on a covariance, and one for all the verdicts.
"use strict";

const UNFOLDED_WATCHES = 4;

/** What is kept of a watch counts only once the watch, as it is configured now, has an answer. */
function watchPanel(watch, rank, page) {
  const { kept } = watch;
  if (kept?.reference) return driftPanel(watch, kept, page);
  if (kept?.model) return modelPanel(watch, kept, rank, page);
  return html("article.panel.row", {}, html("h3.title", {}, watch.name), html("span.muted", {}, "No answer yet."));
}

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
  const { alerts, model } = kept;
  const [button, open] = page.fold(`model-${watch.name}`, false,
    html("span.muted", {}, "Means, spreads and correlations of the latest model"));
  return [
    html("div.charts", {},
      captioned("Eigenvalues", "variance along each axis", eigenvalueChart(kept, common)),
      loadingsFigure(watch, kept, common, page),
      captioned("Alerts", "how far the fleet was from its model",
        stemChart({ ...common, label: "Alerts", alerts, tolerance: model.tolerance }),
        null, "A model is rebuilt before the fleet strays as far as the tolerance, so most alerts lie under the line.")),
    button,
    open && modelTable(model, kept.columns.length),
  ];
}

/** What all of a watch's charts share. A click in an incident's band goes to the worst one there. */
function timeline(watch, page) {
  const incidents = page.incidents.filter((incident) => incident.watch === watch.name);
  const near = (page.span.to - page.span.from) / 100;
  const pick = (at) => {
    const [worst] = worstFirst(incidents.filter(({ opened, until }) => opened - near <= at && at <= until + near));
    if (worst) page.reveal(worst.incident);
  };
  return { span: page.span, bands: merged(incidents.map(({ opened, until }) => [opened, until])), pick };
}

function captioned(title, meaning, chart, choices, note) {
  const caption = [html("h2", {}, title), html("span.fine.clip.grow", {}, meaning), choices];
  return html("figure", {}, html("figcaption.row", {}, caption), chart, note && html("p.fine", {}, note));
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

function verdictPanel(watches, page) {
  const rows = watches.map(({ name, empty, below, kept: { verdict, verdicts, change_count } }) => {
    const facts = [
      name,
      `${figure(verdict.value)} at ${page.axis.name(verdicts.at(-1).at)}`,
      `changed ${counted(change_count, "time")}`,
    ];
    const [tone, side] = [!empty && verdict.above !== below ? "warn" : null, verdict.above ? "above" : "below"];
    const line = empty ? `No node has rows for ${verdict.subject}. It was last ${side}.` : verdictLine(verdict);
    return [
      html("span.pill", { "data-tone": tone }, empty ? "unknown" : side),
      html("div", {}, html("p", {}, line), html("p.fine", {}, facts.join(" · "))),
      verdictStrip(verdicts, below, page.span),
    ];
  });
  return html("article.panel.stack", {},
    html("h2", {}, "Verdicts"),
    html("div.verdicts", {}, rows, html("div.plot.ruler", {}, axisLabels(page.span))));
}
