// Pointing at a chart reads it, a tap leaves the reading there, and dragging zooms every chart.
"use strict";

const LEAST_DRAG_PX = 8;

/** The handlers of a plot. `read` gives the legend's readings at a time; `pick` takes a click. */
function pointerHandlers(span, read = () => [], pick = () => {}) {
  const under = (plot, x) => {
    const { left, width } = plot.getBoundingClientRect();
    return span.from + clamp((x - left) / width, 0, 1) * (span.to - span.from);
  };
  const ends = (plot) => {
    const xs = [plot.pointedX, plot.grabbedX ?? plot.pointedX];
    return [under(plot, Math.min(...xs)), under(plot, Math.max(...xs))];
  };
  const redraw = (plot) => {
    const [cursor, pointed] = [plot.querySelector(".cursor"), plot.pointedX !== undefined];
    const at = pointed ? under(plot, plot.pointedX) : span.to;
    const readings = plot.closest(".chart")?.querySelectorAll(".reading");
    read(at).forEach((text, index) => (readings[index].textContent = text));
    cursor.hidden = !pointed;
    if (!pointed) return;
    const [left, right] = ends(plot).map((end) => across(span, end));
    Object.assign(cursor.style, { left: `${left}%`, width: `${right - left}%` });
    cursor.firstChild.textContent = span.axis.name(at);
  };
  const point = (plot, pointedX, grabbedX) => redraw(Object.assign(plot, { pointedX, grabbedX }));
  return {
    redraw,
    pointermove: ({ currentTarget: plot, clientX }) => point(plot, clientX, plot.grabbedX),
    pointerdown({ currentTarget: plot, clientX, pointerId }) {
      plot.setPointerCapture(pointerId);
      point(plot, clientX, clientX);
    },
    pointerup({ currentTarget: plot, clientX, pointerType }) {
      if (plot.grabbedX === undefined) return;
      plot.pointedX = clientX;
      const [dragged, [from, to]] = [Math.abs(clientX - plot.grabbedX) >= LEAST_DRAG_PX, ends(plot)];
      point(plot, clientX);
      if (dragged && to - from >= 1) span.zoom?.(from, to);
      else if (!dragged && pointerType === "mouse") pick(to);
    },
    pointercancel: ({ currentTarget: plot }) => point(plot),
    // A finger leaves as soon as it lifts.
    pointerleave: ({ currentTarget: plot, pointerType }) => pointerType === "touch" || point(plot),
  };
}

/** After the page has been brought up to date, which puts every reading back to the latest. */
function restoreReadings() {
  for (const plot of document.querySelectorAll(".plot")) if (plot.pointedX !== undefined) plot.onredraw(plot);
}
