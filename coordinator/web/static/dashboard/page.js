// Keeps the page up to date: from the coordinator, or in a report, from the data inside the file.
"use strict";

const POLL_MS = 1000;
const PATIENCE_MS = 10000;
const RANGES = { "10 min": 600, "1 h": 3600, "24 h": 86400, All: Infinity };
const SILENT = ["No answer from the coordinator", "Trying again."];
const SIGNED_OUT = ["This browser is not signed in", "The coordinator is running. Open /?token=TOKEN again."];

const replay = document.getElementById("replay");
const page = {
  live: !replay,
  source: replay ? "events.jsonl" : "/api/events",
  data: null,
  history: null,
  trouble: null,
  /** The periods in which this page got no answer. */
  silences: [],
  zoomed: null,
  filter: "",
  settings: new Map(),
  evidence: new Map(),

  /** A report holds its evidence. A live page fetches an incident's when it is first unfolded. */
  evidenceOf({ incident, evidence_id }) {
    if (!this.live) return this.data.evidence[incident];
    const known = this.evidence.get(incident);
    if (evidence_id && known?.id !== evidence_id) {
      const asked = { ...known, id: evidence_id };
      this.evidence.set(incident, asked);
      fetch(`api/incidents/${incident}`).then((answer) => answer.json())
        .then(({ evidence }) => Object.assign(asked, { evidence }) && draw(), () => this.evidence.delete(incident));
    }
    return known?.evidence;
  },

  async post(...targets) {
    const answers = await Promise.all(targets.map((target) => fetch(target, { method: "POST" }).catch(() => null)));
    const failed = answers.find((answer) => !answer?.ok);
    const refusal = failed === undefined ? "" : `That was not done: ${failed ? await failed.text() : "no answer."}`;
    show("refusal", refusal && document.createTextNode(refusal));
    await poll();
  },

  /** A button that folds something away, and whether that is open. */
  fold(key, openAtFirst, ...label) {
    const open = this.settings.get(key) ?? openAtFirst;
    const click = () => this.set(key, !open);
    return [html("button.fold", { "data-key": key, "aria-expanded": open, click }, label), open];
  },

  /** A row of buttons, and the name that is chosen. */
  choose(key, names, first) {
    const chosen = names.includes(this.settings.get(key)) ? this.settings.get(key) : first;
    const buttons = names.map((name) => html("button.quiet",
      { "data-key": `${key}-${name}`, "aria-pressed": name === chosen, click: () => this.set(key, name) },
      name));
    return [html("div.choices", {}, buttons), chosen];
  },

  set(key, value) {
    this.settings.set(key, value);
    draw();
  },

  /** Unfolds an incident, wherever it is listed, and scrolls to it. */
  reveal(number) {
    const settings = { list: "Incidents", "all-Incidents": true, "all-cards": true, range: "All" };
    for (const key of [`card-${number}`, `incident-${number}`]) settings[key] = true;
    Object.entries(settings).forEach((setting) => this.settings.set(...setting));
    draw();
    document.querySelector(`[data-incident="${number}"]`)?.scrollIntoView({ block: "center" });
  },
};

function take(data) {
  if (data.history) {
    // A Map, since a watch may be named "constructor".
    page.history = { ...data.history, watches: new Map(Object.entries(data.history.watches)) };
  }
  page.data = data;
  page.end = data.end;
  page.axis = page.live ? CLOCK_AXIS : data.dated ? DATE_AXIS : ROW_AXIS;
  page.watches = data.watches.map((watch) => ({ ...watch, kept: watch.answered && page.history.watches.get(watch.name) || null }));
  page.keptWatches = page.watches.map(({ kept }) => kept);
  page.outages = merged([...page.history.outages, ...page.silences]);
  // An open incident changes between its events.
  const states = new Map(data.open?.map((state) => [state.incident, state]));
  // The history follows the store, which may be behind.
  const stored = new Set(page.history.incidents.map(({ incident }) => incident));
  const unstored = (data.open ?? []).filter(({ incident }) => !stored.has(incident)).map((state) => ({ ...state, opened: data.end }));
  page.incidents = [...page.history.incidents, ...unstored].map((kept) => {
    const { at, evidence_id } = kept;
    const state = states.get(kept.incident) ?? kept;
    // A host may tell of a trouble long after it began, or even ended.
    const dated = (iso) => (iso && page.axis !== ROW_AXIS ? seconds(iso) : undefined);
    const opened = dated(state.began) ?? (page.axis === ROW_AXIS ? state.began_row : undefined) ?? kept.opened;
    return { ...state, at, evidence_id, opened, until: state.change === "closed" ? dated(state.ended) ?? at : page.end };
  });
  page.openIncidents = worstFirst(page.incidents.filter((i) => page.live ? states.has(i.incident) : i.change !== "closed"));
}

/** Sets the span of every chart, and returns its controls. */
function chooseSpan() {
  const zoom = (...ends) => {
    page.zoomed = ends.length ? ends : null;
    draw();
  };
  const [ranges, range] = page.choose("range", Object.keys(RANGES), "All");
  const firsts = page.keptWatches.flatMap((kept) => Object.values(kept ?? {}).map((series) => series?.[0]?.at)).filter(Number.isFinite);
  const start = Math.min(page.end - (page.live ? 10 : 1), ...[...firsts, page.history.log[0]?.at, page.incidents[0]?.opened].filter(Boolean));
  const all = [RANGES[range] === Infinity ? start : page.end - RANGES[range], page.end];
  const [from, to] = page.zoomed ?? all;
  page.span = { from, to, axis: page.axis, zoom, outages: page.outages };
  if (page.zoomed) return html("button", { click: () => zoom() }, "Reset zoom");
  return page.live ? ranges : html("span.fine", {}, "Drag across a chart to zoom");
}

function show(id, ...content) {
  patchChildren(document.getElementById(id), present(content));
}

function draw() {
  const { data } = page;
  show("state", statePill());
  show("overview", headlinePanel(page), data && tiles(page));
  document.title = `${headline(page)[1]} · Eigenwatch`;
  document.querySelector("main").classList.toggle("stale", Boolean(page.trouble));
  document.querySelector(".lower").hidden = !data;
  if (!data) return;
  show("caption", document.createTextNode(data.caption));
  show("ranges", chooseSpan());
  show("attention", page.live && incidentCards(page), troubles(page));
  show("watches", watchPanels(page));
  show("history", historyPanel(page));
  show("nodes", nodesPanel(page));
  show("traffic", trafficPanel(page));
  restoreReadings();
}

function statePill() {
  if (!page.live) return html("span.pill", {}, "report");
  if (page.trouble) return html("span.pill", { "data-tone": "bad" }, page.trouble === SILENT ? "offline" : "signed out");
  const { state } = page.data;
  // Beside an open incident, "ok" would seem to deny it.
  return html("span.pill", { "data-tone": STATES[state][0] }, state === "ok" ? "watching" : state);
}

async function poll() {
  const query = new URLSearchParams({ have: page.data?.edition ?? "" });
  const answer = await fetch(`dashboard/data?${query}`, { signal: AbortSignal.timeout(PATIENCE_MS) }).catch(() => null);
  const data = answer?.ok && await answer.json().catch(() => null);
  const first = data && !page.data;
  if (data && page.trouble === SILENT && page.data) page.silences.push([page.end, data.end]);
  if (data) take(data);
  page.trouble = data ? null : answer?.status === 401 ? SIGNED_OUT : SILENT;
  draw();
  if (first) followLink();
}

function followLink() {
  const [, number] = location.hash.match(/^#incident-(\d+)$/) ?? [];
  if (number && page.data) page.reveal(number);
}

async function keepPolling() {
  try {
    await poll();
  } finally {
    setTimeout(keepPolling, document.hidden ? 10 * POLL_MS : POLL_MS);
  }
}

addEventListener("hashchange", followLink);
document.getElementById("filter").addEventListener("input", (event) => {
  page.filter = event.target.value;
  if (page.data) draw();
});

if (replay) {
  take(JSON.parse(replay.textContent));
  draw();
  followLink();
} else {
  keepPolling();
}
