// Writing numbers and times.
"use strict";

// Made once: toLocaleString would make one for every number.
const WHOLE_FORMAT = new Intl.NumberFormat("en-US", { maximumFractionDigits: 0 });
const DIGIT_FORMATS = Array.from({ length: 16 }, (_, index) =>
  new Intl.NumberFormat("en-US", { maximumSignificantDigits: index + 1 }));
const DAY_FORMAT = new Intl.DateTimeFormat(undefined, { month: "short", day: "numeric" });

function whole(value) {
  return WHOLE_FORMAT.format(value);
}

function counted(count, noun) {
  return `${whole(count)} ${noun}${count === 1 ? "" : "s"}`;
}

function figure(value, digits = 3) {
  if (!Number.isFinite(value)) return "–";
  const size = Math.abs(value);
  const extreme = size !== 0 && (size < 1e-4 || size >= 10 ** Math.max(7, digits));
  const text = extreme
    ? value.toExponential(digits - 1).replace(/\.?0+e/, "e").replace("e+", "e")
    : DIGIT_FORMATS[digits - 1].format(value);
  return text.replace(/^-0$/, "0").replace(/^-/, "−");
}

function signed(value) {
  return value.toFixed(2).replace(/^-(0\.00)/, "$1").replace("-", "−");
}

function digitsToTell(one, other) {
  let digits = 3;
  while (digits < 15 && one !== other && figure(one, digits) === figure(other, digits)) digits++;
  return digits;
}

function fromTo(pair) {
  return pair.map((value) => figure(value, digitsToTell(...pair))).join(" → ");
}

function percent(fraction) {
  const hundreds = 100 * fraction;
  if (hundreds > 0 && hundreds < 0.01) return "<0.01%";
  return `${hundreds >= 10 ? whole(hundreds) : figure(hundreds, 2)}%`;
}

function byteSize(bytes) {
  const power = Math.min(4, Math.floor(Math.log10(Math.max(bytes, 1)) / 3));
  return `${figure(bytes / 1000 ** power)} ${["B", "kB", "MB", "GB", "TB"][power]}`;
}

function duration(seconds) {
  const units = [[86400, "d"], [3600, "h"], [60, "min"]];
  const [size, unit] = units.find(([size]) => seconds >= 2 * size) ?? [1, "s"];
  return `${whole(Math.max(seconds, 0) / size)} ${unit}`;
}

function clamp(value, low, high) {
  return Math.min(high, Math.max(low, value));
}

function multiples(step, low, high, offset = 0) {
  const first = Math.ceil((low - offset) / step - 1e-9);
  const count = Math.floor((high - offset) / step + 1e-9) - first + 1;
  return Array.from({ length: clamp(count, 0, 12) }, (_, index) => (first + index) * step + offset);
}

function roundStep(atLeast) {
  const power = 10 ** Math.floor(Math.log10(atLeast));
  return power * [1, 2, 5, 10].find((factor) => factor * power >= atLeast);
}

/** Charts run along rows, along the viewer's own clock, or along the dates in a replay's data. */
const ROW_AXIS = {
  name: (row) => `row ${whole(row)}`,
  length: (rows) => counted(rows, "row"),
  ticks: (from, to) =>
    multiples(Math.max(1, roundStep((to - from) / 6)), from, to).map((row) => [row, whole(row)]),
};

const CLOCK_AXIS = {
  name(seconds) {
    const date = new Date(1000 * seconds);
    const today = date.toDateString() === new Date().toDateString();
    return `${today ? "" : `${DAY_FORMAT.format(date)} `}${date.toTimeString().slice(0, 8)}`;
  },
  length: duration,
  ticks: (from, to) => timeTicks(from, to, 60 * new Date(1000 * to).getTimezoneOffset()),
};

const DATE_AXIS = {
  name: (seconds) => isoTime(seconds).slice(0, 19),
  length: duration,
  ticks: (from, to) => timeTicks(from, to, 0),
};

function seconds(iso) {
  return Date.parse(iso) / 1000;
}

function isoTime(seconds) {
  return new Date(1000 * seconds).toISOString().replace("T", " ");
}

/** `behind` is the seconds by which the labels' zone is behind UTC. */
function timeTicks(from, to, behind) {
  const least = (to - from) / 5;
  const steps = [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 21600, 43200];
  const step = steps.find((step) => step >= least) ?? 86400 * Math.ceil(least / 86400);
  return multiples(step, from, to, behind).map((seconds) => {
    const [day, time] = isoTime(seconds - behind).split(" ");
    return [seconds, time.startsWith("00:00:00") ? day : time.slice(0, step < 60 ? 8 : 5)];
  });
}
