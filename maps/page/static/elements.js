// Small helpers for the panels. Users' text only ever becomes text nodes and values, never markup.
export const $ = (id) => document.getElementById(id);
export const figure = (n) => n.toLocaleString("en", n < 100 ? { maximumSignificantDigits: 4 } : { maximumFractionDigits: 0 });
export const counted = (n, thing) => `${n.toLocaleString("en")} ${thing}${n === 1 ? "" : "s"}`;
export const percent = (share) => `${(100 * share).toFixed(share < 0.9995 ? 1 : 0)}%`;

/** The margin to two digits, and the value to the same place. */
export function rounded(value, margin) {
  const scale = margin > 1e-9 * value ? margin : value / 10 || 10;
  const places = 1 - Math.floor(Math.log10(scale.toPrecision(2)));
  const digits = { minimumFractionDigits: Math.max(places, 0), maximumFractionDigits: Math.max(places, 0) };
  return [value, margin].map((n) => (Math.round(n * 10 ** places) / 10 ** places).toLocaleString("en", digits));
}

export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

export function swatch({ colour, name }) {
  const made = element("i", { className: "swatch", title: name });
  made.style.background = colour ?? "";
  return made;
}

/** Replaces the children only if `subject` has changed, which spares a selection and the focus. */
export function fill(parent, subject, children) {
  const text = JSON.stringify(subject);
  if (parent.subject !== text) parent.replaceChildren(...children());
  parent.subject = text;
}
