// Which columns, correlations and nodes a change came from.
"use strict";

const BLAMED = 5;

function changeDetail({ columns, correlations, nodes }) {
  const part = (name, title, ...content) =>
    html(`div.${name}`, {}, html("h2", {}, title), content);
  return html("div.detail", {},
    columns.length && part("columns", "Columns", columnTable(columns.slice(0, BLAMED))),
    correlations.length && part("pairs", "Correlations", correlations.map(pairRow)),
    nodes.length && part("movers", "Nodes", nodes.slice(0, BLAMED + 1).map(moverRow)),
  );
}

function columnTable(columns) {
  const headings = [html("th"), html("th.share"), html("th.percent", {}, "share")];
  const moved = (pair) => pair && html("td.clip", { title: fromTo(pair) }, fromTo(pair));
  // A host says what it expected, and a model how the mean and the spread moved.
  const [pooled, judged] = [columns[0].mean, !columns[0].mean && "seen" in columns[0]];
  const values = (pooled ? ["mean", "spread"] : judged ? ["expected → seen"] : []).map((name) => html("th.moved", {}, name));
  return html("table", {},
    html("tr", {}, headings, values),
    columns.map(({ name, share, mean, spread, expected, seen }) => html("tr", {},
      html("td.clip", { title: name }, name),
      html("td.share", {}, shareBar(share)),
      html("td", {}, percent(share)),
      moved(mean),
      moved(spread),
      judged && moved([expected, seen]),
    )));
}

function pairRow({ columns, correlation }) {
  const both = columns.join(" · ");
  return html("div.row", {},
    correlationEllipses(correlation),
    html("div.grow", {},
      html("div.clip.muted", { title: both }, both),
      html("b", {}, correlation.map(signed).join(" → "))));
}

function moverRow({ name, share }) {
  return html("div.mover", {},
    html("span.clip", { title: name }, name), shareBar(share), html("span", {}, percent(share)));
}
