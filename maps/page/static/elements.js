// Small helpers for the panels. Users' text only ever becomes text nodes and values, never markup.
export const $ = (id) => document.getElementById(id);
export const figure = (n) => n.toLocaleString("en", n < 100 ? { maximumSignificantDigits: 4 } : { maximumFractionDigits: 0 });
export const counted = (n, thing) => `${n.toLocaleString("en")} ${thing}${n === 1 ? "" : "s"}`;
export const percent = (share) => `${(100 * share).toFixed(share < 0.9995 ? 1 : 0)}%`;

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
