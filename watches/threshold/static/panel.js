// One panel for the verdicts of all the watches on a threshold.
"use strict";

KINDS.threshold = {
  panels: verdictPanel,
  tile: (kept) => ["Verdicts", whole(total(kept, "change_count")), "changes of verdict"],
  line: (event) => event.event === "verdict" ? verdictLine(event) : null,
  headline(watches, page) {
    const judged = watches.filter(({ empty }) => !empty);
    const firing = judged.filter(({ below, kept }) => kept.verdict.above !== below).length;
    if (firing) return ["warn", `${whole(firing)} of ${whole(judged.length)} past the threshold`];
    return judged.length === page.watches.length && ["good", "None past the threshold"];
  },
};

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

function verdictLine({ subject, above, threshold }) {
  return `${subject} is ${above ? "above" : "not above"} ${figure(threshold, 6)}`;
}
