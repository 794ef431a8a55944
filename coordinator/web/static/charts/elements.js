// Building elements, and bringing the page up to date with them. Strings only ever become text
// nodes and attribute values, so no name can become markup. These are plain scripts so that a report
// can hold them inline.
"use strict";

function filled(element, attributes, children) {
  element.handlers = {};
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element[`on${name}`] = element.handlers[`on${name}`] = value;
    else if (value !== undefined && value !== null) element.setAttribute(name, value);
  }
  element.append(...present(children));
  return element;
}

function present(children) {
  return children.flat(Infinity).filter(Boolean);
}

/** `tag` may carry classes, as in "div.row.muted". A function among the attributes is a handler. */
function html(tag, attributes = {}, ...children) {
  const [name, ...classes] = tag.split(".");
  const named = { class: classes.join(" ") || null, ...attributes };
  return filled(document.createElement(name), named, children);
}

function svg(tag, attributes = {}, ...children) {
  return filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/**
 * Makes the holder's children like the fresh ones while keeping the elements that it has, so that
 * focus, scrolling, tooltips and selected text stay. `data-key` says which item of a list is which.
 */
function patchChildren(holder, fresh) {
  const identity = (node) => `${node.nodeName} ${node.dataset?.key ?? node.getAttribute?.("class")}`;
  const spare = new Map();
  for (const old of holder.childNodes) {
    if (!spare.has(identity(old))) spare.set(identity(old), []);
    spare.get(identity(old)).push(old);
  }
  const wanted = fresh.map((node) => patch(spare.get(identity(node))?.shift(), node));
  [...spare.values()].flat().forEach((stale) => stale.remove());
  let next = holder.firstChild;
  for (const node of wanted) {
    if (node === next) next = next.nextSibling;
    else holder.insertBefore(node, next);
  }
}

function patch(old, fresh) {
  if (!old) return fresh;
  if (old.nodeType === Node.TEXT_NODE) {
    patchText(old, fresh.data);
    return old;
  }
  for (const name of old.getAttributeNames()) if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of fresh.attributes) if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  for (const name of Object.keys(old.handlers ?? {})) old[name] = null;
  Object.assign(old, fresh.handlers, { handlers: fresh.handlers });
  // Once it has been typed in, a field no longer follows its attribute.
  const value = fresh.matches("input, select") ? fresh.value : undefined;
  patchChildren(old, [...fresh.childNodes]);
  if (value !== undefined && old !== document.activeElement) old.value = value;
  return old;
}

/** Only the letters that differ, so that a selection of the others stays. */
function patchText(node, text) {
  const old = node.data;
  if (old === text) return;
  let [head, tail] = [0, 0];
  const most = Math.min(old.length, text.length);
  while (head < most && old[head] === text[head]) head++;
  while (head + tail < most && old.at(-1 - tail) === text.at(-1 - tail)) tail++;
  node.replaceData(head, old.length - head - tail, text.slice(head, text.length - tail));
}
