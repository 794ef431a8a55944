// The watches' panels. Each kind of watch may bring a script of its own, which adds to KINDS.
"use strict";

/**
 * By `Watch.kind`. Each has panels(watches, page), where a watch's `kept` is what `Kind.plot` gave.
 * It may have tile(kept), as [name, figure, note]; headline(watches, page), as [tone, words];
 * line(event), for the log; and list, as [title, its name in the history, entry(event, page)].
 */
const KINDS = {};

/** What is kept of a watch counts only once the watch, as it is configured now, has an answer. */
function isDrawn({ kind, kept }) {
  return Boolean(kept?.question && KINDS[kind]);
}

/** [kind, its watches], in the order of the configuration. */
function drawnKinds(page) {
  const drawn = page.watches.filter(isDrawn);
  return [...new Set(drawn.map(({ kind }) => kind))].map((kind) => [KINDS[kind], drawn.filter((w) => w.kind === kind)]);
}

function watchPanels(page) {
  const plain = ({ name, kind, window, answered }) => html("article.panel.row", {},
    html("h3.title", {}, name),
    html("span.muted", {}, answered && !KINDS[kind] ? `Watching a ${kind}, with a window of ${window}.` : "No answer yet."));
  return [
    drawnKinds(page).map(([kind, watches]) => kind.panels(watches, page)),
    page.watches.filter((watch) => !isDrawn(watch)).map(plain),
  ];
}

/** What all of a watch's charts share. A click in an incident's band goes to the worst one there. */
function timeline(watch, page) {
  const incidents = page.incidents.filter((incident) => incident.watch === watch.name);
  const pick = (at) => openAt(incidents, at, (page.span.to - page.span.from) / 100);
  return { span: page.span, bands: merged(incidents.map(({ opened, until }) => [opened, until])), pick };
}

function captioned(title, meaning, chart, choices, note) {
  const caption = [html("h2", {}, title), html("span.fine.clip.grow", {}, meaning), choices];
  return html("figure", {}, html("figcaption.row", {}, caption), chart, note && html("p.fine", {}, note));
}
