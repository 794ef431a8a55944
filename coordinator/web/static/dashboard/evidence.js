// A host's columns against their bands: asked of the host now, or as they came with its finding.
"use strict";

const COLUMNS_AT_ONCE = 24;
const REFRESH_MS = 5000;

/** Why a host cannot be asked for a chart, if it cannot. */
function whyAway(name, page) {
  const node = page.data.nodes.find((node) => node.name === name);
  if (node) return { missing: `${name} is missing`, joining: `${name} is joining` }[node.state];
  return page.data.stopped?.some((node) => node.name === name) ? `${name} has stopped` : `${name} is not in the fleet`;
}

/** `period` holds span_s or began_s, and perhaps end_s. */
function askHost(host, watch, columns, period, everyMs = REFRESH_MS) {
  const fields = Object.entries({ host, watch, ...period }).filter(([, value]) => value !== undefined);
  return asked(`dashboard/chart?${new URLSearchParams([...fields, ...columns.map((name) => ["column", name])])}`, everyMs);
}

function storedEvidence({ incident, evidence_id }, page) {
  if (!page.live) return page.data.evidence[incident];
  return evidence_id && asked(`api/incidents/${incident}?edition=${evidence_id}`).value?.evidence;
}

/** Each column is shaded where the host had a part in an incident. */
function bandCharts({ node, rows, times, series }, page, zoom) {
  const [ats, axis] = times && page.axis !== ROW_AXIS ? [times, page.axis] : [rows, ROW_AXIS];
  const parts = axis === page.axis ? page.parts.get(node) ?? [] : [];
  return series.map((band) => {
    const own = parts.filter(({ columns }) => !columns.length || columns.includes(band.name));
    const pick = (at) => openAt(own, at, (ats.at(-1) - ats[0]) / 100);
    const bands = merged(own.map(({ opened, until }) => [opened, until]));
    return html("figure", { "data-key": `column-${band.name}` },
      html("figcaption", {}, html("h3", {}, band.name)),
      evidenceChart(band, ats, { axis, zoom: axis === page.axis ? zoom : null }, bands, pick));
  });
}

/** Goes to the worst of these incidents, or parts in them, at about that time. */
function openAt(incidents, at, near) {
  const [worst] = worstFirst(incidents.filter(({ opened, until }) => opened - near <= at && at <= until + near));
  if (worst) location.hash = `#incident-${worst.incident}`;
}

/** Once an incident is over, its finding's chart is the truer: the host may since have got used to the like. */
function incidentCharts(incident, host, most, page) {
  if (!host) return null;
  const stored = storedEvidence(incident, page);
  const own = stored?.node === host.name && stored;
  const charted = page.watches.find(({ name }) => name === incident.watch)?.charted ?? [];
  const columns = host.columns.filter((name) => charted.includes(name)).slice(0, most);
  const wanted = page.live && columns.length && (host.lasts || !own);
  const period = { began_s: host.opened, end_s: host.lasts ? undefined : host.until };
  const away = wanted && whyAway(host.name, page);
  const { value, failure = away } = wanted && !away ? askHost(host.name, incident.watch, columns, period) : {};
  const drawn = value?.rows.length ? value : own;
  const why = failure || (value && !drawn && `${host.name} no longer has that time`);
  return [
    drawn && html("div.drawn", {}, html("p.fine", {}, "On ", hostLink(host.name)), html("div.charts.evidence", {}, bandCharts(drawn, page))),
    why && html("p.toned.away", { "data-tone": "warn" }, drawn ? `This chart has stopped: ${why}.` : `There is no chart: ${why}.`),
    !page.live && !drawn && columns.length && html("p.fine", {}, `The report has no chart of ${host.name} for this incident.`),
  ];
}
