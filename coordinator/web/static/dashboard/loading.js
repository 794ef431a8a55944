// What the page knows: the coordinator's summary or a report's, and what it has asked for since.
"use strict";

const PATIENCE_MS = 10000;
const answers = new Map();

function take(data) {
  if (data.run !== page.data?.run) {
    // A coordinator that has lost its state uses the same numbers again.
    answers.clear();
    page.stored = new Map();
  }
  if (data.history) {
    const { incidents, numbers = incidents.map(({ incident }) => incident), watches } = data.history;
    const known = new Map([...page.stored, ...incidents.map((kept) => [kept.incident, kept])]);
    page.stored = new Map(numbers.filter((number) => known.has(number)).map((number) => [number, known.get(number)]));
    // A Map, since a watch may be named "constructor".
    page.history = { ...data.history, watches: new Map(Object.entries(watches)) };
  }
  page.data = data;
  page.end = data.end;
  page.axis = page.live ? CLOCK_AXIS : data.dated ? DATE_AXIS : ROW_AXIS;
  page.watches = data.watches.map((watch) => ({ ...watch, kept: watch.answered && page.history.watches.get(watch.name) || null }));
  page.keptWatches = page.watches.map(({ kept }) => kept);
  page.outages = merged([...page.history.outages, ...page.silences]);
  // An open incident changes between its events, and the history follows the store, which may be behind.
  const states = new Map(data.open?.map((state) => [state.incident, state]));
  page.incidents = [...new Set([...page.stored.keys(), ...states.keys()])]
    .map((number) => placed(states.get(number) ?? page.stored.get(number), page.stored.get(number)));
  page.openIncidents = worstFirst(page.incidents.filter((i) => page.live ? states.has(i.incident) : i.change !== "closed"));
  page.parts = grouped(page.incidents.flatMap(({ hosts }) => hosts), ({ name }) => name);
}

function grouped(items, keyOf) {
  const groups = new Map();
  for (const item of items) (groups.get(keyOf(item)) ?? groups.set(keyOf(item), []).get(keyOf(item))).push(item);
  return groups;
}

function placeOf(iso, row) {
  return page.axis === ROW_AXIS ? row : iso ? seconds(iso) : undefined;
}

/** Gives an incident, and each host's part in it, its two ends on the charts: `opened` and `until`. */
function placed(state, { at = page.end, opened: told = at, evidence_id, steps = [] } = {}) {
  const { incident, nodes, cause, severity, columns } = state;
  // An event of an earlier release has only the names.
  const ill = state.hosts?.length ? state.hosts : state.node_count || cause === "node"
    ? nodes.map(({ name }) => ({ name, kind: cause, severity, columns: columns.slice(0, 1).map((c) => c.name) })) : [];
  // A host may tell of a trouble long after it began, or even ended.
  const firstRow = Math.min(state.began_row ?? told, ...ill.map(({ began_row }) => began_row ?? Infinity));
  const lastRow = Math.max(...ill.map(({ ended_row }) => ended_row)); // NaN unless all have one
  const isOpen = state.change !== "closed";
  const opened = placeOf(state.began, firstRow) ?? told;
  const ended = placeOf(state.ended, lastRow > 0 ? lastRow : undefined) ?? (isOpen ? undefined : at);
  const until = Math.max(opened, ended ?? page.end);
  const ranks = new Map(nodes.map(({ name }, rank) => [name, rank]));
  const rank = ({ name }) => ranks.get(name) ?? nodes.length;
  const hosts = ill.toSorted((a, b) => rank(a) - rank(b)).map((host) => ({
    ...host,
    incident,
    lasts: isOpen && !(host.over || host.ended || host.ended_row),
    opened: placeOf(host.began, host.began_row) ?? opened,
    until: placeOf(host.ended, host.ended_row) ?? until,
  }));
  return { ...state, evidence_id, steps, hosts, isOpen, lasts: ended === undefined, opened, until };
}

/** {value} or {failure}. */
async function request(path, method = "GET") {
  try {
    const answer = await fetch(path, { method, cache: "no-store", signal: AbortSignal.timeout(PATIENCE_MS) });
    return answer.ok ? { value: await answer.json() } : { failure: (await answer.text()).trim(), status: answer.status };
  } catch {
    return { failure: "the coordinator did not answer" };
  }
}

/** The latest answer at `path`, which is empty at first. It is asked again only while it is being drawn. */
function asked(path, everyMs = Infinity) {
  const known = answers.get(path) ?? answers.set(path, { dueMs: 0 }).get(path);
  known.drawn = true;
  if (known.dueMs <= performance.now() && !(document.hidden && known.dueMs)) {
    known.dueMs = Infinity;
    request(path).then(({ value = known.value, failure }) => {
      Object.assign(known, { value, failure, dueMs: performance.now() + (failure ? PATIENCE_MS : everyMs) });
      draw();
    });
  }
  return known;
}

function forgetUndrawn() {
  for (const [path, known] of answers) known.drawn ? (known.drawn = false) : answers.delete(path);
}
