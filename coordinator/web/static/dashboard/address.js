// The view and its choices are all in the address, as #VIEW?NAME=VALUE, so that it can be shared.
"use strict";

function address() {
  const [, view, query] = location.hash.match(/^#?([^?]*)\??(.*)$/);
  return { view: view || "fleet", choices: new URLSearchParams(query) };
}

function linkTo(view, choices = {}) {
  const query = String(new URLSearchParams(Object.entries(choices).filter(([, value]) => value || value === 0)));
  return `#${view}${query && `?${query}`}`;
}

function chosen(name) {
  return address().choices.get(name) ?? "";
}

/** Changes some choices of this view. An empty one is left out. */
function choose(changes) {
  const { view, choices } = address();
  history.replaceState(null, "", linkTo(view, { ...Object.fromEntries(choices), ...changes }));
  draw();
}

/** An end of the period, if one was chosen that a chart can run to. */
function chosenEnd(name) {
  const at = Number(chosen(name) || NaN);
  return Math.abs(at) < 1e12 ? at : undefined;
}

function zoom(from, to) {
  choose({ from: Math.floor(from), to: Math.ceil(to) });
}

function resetZoom() {
  return (chosen("from") || chosen("to")) && html("button", { click: () => choose({ from: "", to: "" }) }, "Reset zoom");
}

function hostLink(name) {
  return html("a", { href: linkTo("host", { name }) }, name);
}

function searchBox(name, label) {
  const input = ({ target }) => choose({ [name]: target.value });
  return html("input", { type: "text", "data-key": name, placeholder: label, "aria-label": label, value: chosen(name), input });
}

/** A test of names. A whole name finds only itself, or web1 would bring web10 with it. */
function finder(wanted, names) {
  const whole = names.includes(wanted);
  return (name) => (whole ? name === wanted : name.toLowerCase().includes(wanted.toLowerCase()));
}
