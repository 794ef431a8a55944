// Draws the view that the address names, and keeps it up to date: from the coordinator, or in a
// report, from the data inside the file.
"use strict";

const POLL_MS = 1000;
const NODES_PER_POLL_MS = 0.25;
const RANGES = { "10 min": 600, "1 h": 3600, "24 h": 86400, "2 weeks": 1209600, All: Infinity };
const SILENT = ["No answer from the coordinator", "Trying again."];
const SIGNED_OUT = ["This browser is not signed in", "The coordinator is running. Open /?token=TOKEN again."];

const replay = document.getElementById("replay");
const page = {
  live: !replay,
  source: replay ? "events.jsonl" : "/api/events",
  data: null,
  history: null,
  stored: new Map(),
  trouble: null,
  /** The periods in which this page got no answer. */
  silences: [],
  folds: new Map(),

  /** A button that folds something away, and whether that is open. */
  fold(key, openAtFirst, ...label) {
    const open = this.folds.get(key) ?? openAtFirst;
    const click = () => this.folds.set(key, !open) && draw();
    return [html("button.fold", { "data-key": key, "aria-expanded": open, click }, label), open];
  },

  /** A row of buttons, and the name that is chosen. A choice also makes the changes in `beside`. */
  choose(key, names, first, beside = {}) {
    const picked = names.includes(chosen(key)) ? chosen(key) : first;
    const buttons = names.map((name) => html("button.quiet",
      { "data-key": `${key}-${name}`, "aria-pressed": name === picked, click: () => choose({ [key]: name, ...beside }) },
      name));
    return [html("div.choices", {}, buttons), picked];
  },

  /** Sets the span of every chart, and returns its controls. */
  chooseSpan(first) {
    const [ranges, range] = this.choose("range", Object.keys(RANGES), this.live ? first : "All", { from: "", to: "" });
    const firsts = this.keptWatches.flatMap((kept) => Object.values(kept ?? {}).map((series) => series?.[0]?.at));
    const learnt = this.live ? [] : this.data.nodes.map(({ unscored: [first] = [] }) => placeOf(first?.start, first?.first_row));
    const starts = [...firsts, ...learnt, this.history.log[0]?.at, ...this.incidents.map(({ opened }) => opened)].filter((at) => at > 0);
    const start = starts.reduce((a, b) => Math.min(a, b), this.end - (this.live ? 10 : 1));
    this.setSpan(Math.max(start, this.end - RANGES[range]), this.end);
    return resetZoom() || (this.live ? ranges : html("span.fine", {}, "Drag across a chart to zoom"));
  },

  setSpan(start, end) {
    const [from, to] = [chosenEnd("from") ?? start, chosenEnd("to") ?? end];
    this.span = { from: Math.min(from, to - 1), to, axis: this.axis, zoom, outages: this.outages };
  },
};

function show(id, ...content) {
  patchChildren(document.getElementById(id), present(content));
}

/** [its name in the tab, what it shows]. */
function viewOf(view) {
  const [, number] = view.match(/^incident-(\d{1,15})$/) ?? [];
  if (number) return [`Incident ${number}`, incidentView(Number(number), page)];
  if (view === "host") return [chosen("name"), hostView(chosen("name"), page)];
  return view === "history" ? ["History", historyView(page)] : [null, fleetView(page)];
}

function draw() {
  const { view } = address();
  const [name, content] = page.data ? viewOf(view) : [];
  const tab = (to, label, current) => html("a", { href: `#${to}`, "aria-current": current ? "page" : null }, label);
  const open = page.live && page.openIncidents?.length;
  show("views", tab("fleet", ["Fleet", open && html("b.count", {}, whole(open))], !name), tab("history", "History", view === "history"));
  show("state", statePill());
  show("caption", page.data && document.createTextNode(page.data.caption));
  show("overview", (!name || page.trouble) && headlinePanel(page), page.data && !name && tiles(page));
  show("view", content);
  document.title = `${name ?? headline(page)[1]} · Eigenwatch`;
  document.querySelector("main").classList.toggle("stale", Boolean(page.trouble));
  forgetUndrawn();
  restoreReadings();
}

function statePill() {
  if (!page.live) return html("span.pill", {}, "report");
  if (page.trouble) return html("span.pill", { "data-tone": "bad" }, page.trouble === SILENT ? "offline" : "signed out");
  const { state = "checking" } = page.data ?? {};
  // Beside an open incident, "ok" would seem to deny it.
  return html("span.pill", { "data-tone": STATES[state][0] }, state === "ok" ? "watching" : state);
}

let polled = Promise.resolve();

/** One at a time, since each brings only what has changed since the last. */
function poll() {
  return (polled = polled.catch(() => {}).then(async () => {
    const { value: data, status } = await request(`dashboard/data?have=${page.data?.run}-${page.data?.after}`);
    if (data && page.trouble === SILENT && page.data) page.silences.push([page.end, data.end]);
    if (data) take(data);
    page.trouble = data ? null : status === 401 ? SIGNED_OUT : SILENT;
    draw();
  }));
}

async function keepPolling() {
  try {
    await poll();
  } finally {
    const pauseMs = Math.max(POLL_MS, (page.data?.nodes.length ?? 0) / NODES_PER_POLL_MS);
    setTimeout(keepPolling, document.hidden ? 10 * POLL_MS : Math.min(pauseMs, 10 * POLL_MS));
  }
}

addEventListener("hashchange", ({ oldURL }) => {
  show("refusal");
  draw();
  if (new URL(oldURL).hash.split("?")[0] === location.hash.split("?")[0] && address().view !== "host") return;
  document.querySelector("main").focus({ preventScroll: true });
  scrollTo(0, 0);
});

if (replay) {
  take(JSON.parse(replay.textContent));
  draw();
} else {
  keepPolling();
}
