// The panel of a drift watch: each feature against its reference, the worst first.
"use strict";

const FEATURES_AT_FIRST = 6;
const BINS_DRAWN = 12;

KINDS.drift = {
  panels: (watches, page) => watches.map((watch) => driftPanel(watch, watch.kept, page)),
  tile(kept) {
    const features = kept.flatMap(({ latest }) => latest?.features ?? []).filter(inUse);
    const judged = features.filter((feature) => !untold(feature));
    const rest = features.length - judged.length;
    const note = rest ? `too few rows to tell for ${whole(rest)}` : "features";
    return ["Drifted", judged.length ? `${whole(total(judged, "drifted"))} of ${whole(judged.length)}` : "?", note];
  },
};

/** No distance can pass a level of 1. */
const untold = ({ drifted, level }) => !drifted && level >= 1;

/** A segment is left out while it has no rows. */
const inUse = ({ segment, counts }) => !segment || counts?.some(Boolean);

function driftPanel(watch, kept, page) {
  const { reference, latest } = kept;
  const features = reference.features
    .map((feature, index) => ({ ...feature, ...latest?.features[index], index }))
    .filter(inUse)
    .map((feature) => ({ ...feature, name: feature.segment ? `${feature.name} for ${feature.segment}` : feature.name }))
    .sort((a, b) => (b.drifted ?? 0) - (a.drifted ?? 0) || b.distance / b.level - a.distance / a.level);
  const facts = [
    counted(features.length, "feature"),
    `window ${watch.window}`,
    `${counted(latest?.rows ?? 0, "row")} against ${whole(reference.rows)} from ${reference.source}`,
  ];
  const [more, all] = page.fold(`features-${watch.name}`, false, `All ${counted(features.length, "feature")}`);
  const drawn = latest ? features.slice(0, all ? Infinity : FEATURES_AT_FIRST) : [];
  return html("article.panel.stack.watch", { "data-key": `panel-${watch.name}` },
    html("div.row.wrap", {}, html("h3.title.clip", {}, watch.name), html("span.muted", {}, facts.join(" · "))),
    latest && captioned("Distance", "from the reference, as a multiple of each feature's level",
      distanceChart(watch, kept, features, page)),
    latest && html("p.fine", {}, "Each bin's share of the reference is in grey, above its share now."),
    html("div.charts", {}, drawn.map((feature) => featureFigure(feature))),
    features.length > FEATURES_AT_FIRST && more);
}

function distanceChart(watch, kept, features, page) {
  const points = inForce(kept.distances, page.span);
  const series = features.slice(0, SERIES_COLOURS.length).sort((a, b) => a.index - b.index)
    .map(({ name, index }) => ({ name, valueOf: (point) => point.ratios[index] }));
  const highest = Math.max(1.2, ...points.flatMap((point) => series.map(({ valueOf }) => valueOf(point) ?? 0)));
  const scale = logScale([0.1, highest]);
  const write = (ratio) => `${figure(ratio, 2)}×`;
  return stepChart({ ...timeline(watch, page), label: "Distance", points, series, scale, write, limit: 1 });
}

/** The bins that changed most come first. A number's are all drawn, in their own order. */
function featureFigure({ name, type, bins, counts, distance, level, drifted }) {
  const rows = counts.reduce((sum, count) => sum + count, 0) || 1;
  const used = bins.map((bin, index) => ({ ...bin, now: counts[index] / rows })).filter((b) => b.share || b.now);
  const change = ({ share, now }) => (now - share) ** 2 / (now + share);
  const drawn = type === "number" ? used : used.toSorted((a, b) => change(b) - change(a)).slice(0, BINS_DRAWN);
  const widest = Math.max(...drawn.flatMap(({ share, now }) => [share, now]));
  const lines = drawn.map(({ name, examples, share, now }) => {
    const label = examples?.length ? `like ${examples.slice(0, 3).join(", ")}` : name;
    return html("div.bin", { "data-key": name },
      html("span.clip", { title: label }, label),
      html("div", {}, shareBar(share / widest, "var(--muted)"), shareBar(now / widest, drifted ? "var(--warn)" : undefined)),
      html("span", {}, `${percent(share)} → ${percent(now)}`));
  });
  return html("figure.feature", { "data-key": `feature-${name}` },
    html("figcaption.row", {},
      html("h3.clip", { title: name }, name),
      html("span.fine.clip.grow", {},
        untold({ drifted, level }) ? "too few rows to tell" : `${figure(distance, 2)} bits, level ${figure(level, 2)}`),
      drifted && html("span.pill", { "data-tone": "warn" }, "drifted")),
    lines,
    used.length > drawn.length && html("p.fine", {}, `and ${whole(used.length - drawn.length)} that changed less`));
}
