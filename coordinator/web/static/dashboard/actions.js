// What a person can do about an incident, and how each is undone.
"use strict";

const MUTE_LENGTHS = ["1h", "24h"];
const MUTES_AT_FIRST = 4;

/** The second click of a double click is dropped: by then another button may be under it. */
function actionButton(key, label, title, path, method = "POST") {
  async function click({ detail, currentTarget: button }) {
    if (detail > 1 || !path) return;
    const { bottom, left } = button.getBoundingClientRect();
    show("refusal");
    const { failure } = await request(path, method);
    if (failure) refuse(`${label} was not done: ${failure}.`, bottom, left);
    await poll();
  }
  return html("button", { "data-key": key, title, "aria-disabled": !path, click }, label);
}

/** It stays where the button was, even if the incident has gone from there. */
function refuse(text, top, left) {
  const style = `top: min(${top + 6}px, 100vh - 90px); left: max(8px, min(${left}px, 100vw - 428px))`;
  show("refusal", html("div.panel.marked.row", { "data-tone": "bad", style },
    html("p.grow", {}, text), html("button", { click: () => show("refusal") }, "Close")));
}

function actions(incident, page) {
  const { incident: number, isOpen, acknowledged, muted, dismissed } = incident;
  const [path, dismissal] = [`api/incidents/${number}`, `dashboard/dismissals/${number}`];
  const due = page.data.dismissing[number];
  const mute = (length, rank) => actionButton(`mute-${rank}`, `Mute ${length}`,
    "Tell nobody of these hosts and columns for that long", `${path}/mute?for=${length}`);
  const canMute = isOpen && (incident.node_count || incident.ill_columns);
  return html("div.row.wrap.actions", {},
    isOpen && (acknowledged
      ? actionButton("take", "Hand back", "Nobody is on it after all: page again", `${path}/acknowledge`, "DELETE")
      : actionButton("take", "Acknowledge", "Somebody is on it: send no more updates", `${path}/acknowledge`)),
    canMute && (muted ? actionButton("mute-0", "Unmute", "Lift its own mutes", `${path}/mute?for=0`) : MUTE_LENGTHS.map(mute)),
    !dismissed && actionButton("dismiss", "Dismiss", "This was no trouble: do not page for the like again", due ? null : dismissal),
    due && actionButton("undo", "Undo", "Do not dismiss it", dismissal, "DELETE"),
    due && html("span.toned", { "data-tone": "warn" }, `It will be dismissed in ${duration(due - page.end)}.`),
    incident.shares_rows && html("a.button", { href: `${path}/rows`, target: "_blank" }, "Rows"));
}

function muteName({ node, column }) {
  return `${column === "*" ? "any column" : column} on ${node === "*" ? "any node" : node}`;
}

function mutesCard(page) {
  const mutes = page.data.mutes ?? [];
  const [more, all] = page.fold("all-mutes", false, `All ${counted(mutes.length, "mute")}`);
  const lines = mutes.slice(0, all ? Infinity : MUTES_AT_FIRST).map(({ node, column, until }) => html("div.row", {},
    html("p.grow", {}, `Muted until ${page.axis.name(seconds(until))}: ${muteName({ node, column })}`),
    actionButton("unmute", "Unmute", null, `api/mutes?${new URLSearchParams({ node, column, for: 0 })}`)));
  return lines.length && html("article.panel.marked.stack.mutes", { "data-tone": "busy" }, lines, mutes.length > MUTES_AT_FIRST && more);
}
