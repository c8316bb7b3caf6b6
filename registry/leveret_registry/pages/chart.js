// Curves drawn as SVG, and bars that stand in a table's cell.

import { h } from "./dom.js";
import { score } from "./words.js";

const [WIDTH, HEIGHT] = [440, 230];
const [LEFT, RIGHT, TOP, BOTTOM] = [62, WIDTH - 16, 10, HEIGHT - 44];
const MOST_MARKERS = 30;

/**
 * Each of `series` is {label, points: [[x, y], ...]}. Points that are not numbers are left out.
 * `across` and `up` name the axes, `whole` keeps x to whole numbers, and `guide` holds the ends of a dotted line.
 */
export function chart(title, series, { across, up, whole, guide = [], empty }) {
  const lines = series
    .map((line, index) => ({ ...line, index, points: line.points.filter((point) => point.every(Number.isFinite)) }))
    .filter((line) => line.points.length);
  if (lines.length === 0) return h("p.empty", empty);

  const all = [...guide, ...lines.flatMap((line) => line.points)];
  const spread = range(all.map(([place]) => place));
  const places = whole ? ticks(...spread, 8, 1).filter((place) => spread[0] <= place && place <= spread[1]) : ticks(...padded(spread), 5, 0);
  const [first, last] = whole ? spread : range(places);
  const levels = ticks(...padded(range(all.map(([, value]) => value))), 5, 0);
  const x = (place) => LEFT + (RIGHT - LEFT) * (last > first ? (place - first) / (last - first) : 0.5);
  const y = (value) => BOTTOM - ((BOTTOM - TOP) * (value - levels[0])) / (levels.at(-1) - levels[0]);
  const path = (points) => ({ points: points.map(([place, value]) => `${x(place)},${y(value)}`).join(" ") });
  const marker = (label) => ([place, value]) =>
    h("circle", { cx: x(place), cy: y(value), r: 2.5 }, h("title", `${label}, ${across.toLowerCase()} ${whole ? place : score(place)}: ${score(value)}`));

  const drawing = h(
    "svg.chart",
    { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: "img", "aria-label": `${title} by ${across.toLowerCase()}` },
    levels.map((level) => [
      h("line", { x1: LEFT, x2: RIGHT, y1: y(level), y2: y(level) }),
      h("text", { x: LEFT - 8, y: y(level) + 4, "text-anchor": "end" }, tickLabel(level, levels)),
    ]),
    places.map((place) => h("text", { x: x(place), y: BOTTOM + 18, "text-anchor": "middle" }, whole ? place : tickLabel(place, places))),
    h("text", { x: (LEFT + RIGHT) / 2, y: HEIGHT - 5, "text-anchor": "middle" }, across),
    up && h("text", { transform: `translate(12 ${(TOP + BOTTOM) / 2}) rotate(-90)`, "text-anchor": "middle" }, up),
    guide.length > 0 && h("polyline.guide", path(guide)),
    lines.map(({ label, index, points }) =>
      h(`g.series-${index}`, { key: index }, h("polyline", path(points)), (points.length > MOST_MARKERS ? points.slice(-1) : points).map(marker(label))),
    ),
  );
  const legend = lines.map(({ label, index }) => h(`span.series-${index}`, label));
  return h("div.body", drawing, h("div.row.legend", legend));
}

const percent = (share) => `${100 * Math.min(1, share || 0)}%`;

/** It repeats a figure that stands beside it, so it says nothing to a screen reader. */
export const bar = (value, most, series = 0) => h(`span.bar.series-${series}`, h("span", { style: { width: percent(value / most) } }));

/** From the middle: to the left below 0, and to the right above it. Its colour says whether the score `rises`. */
export function signedBar(value, most, rises = value > 0) {
  const width = Math.abs(value) / most / 2;
  return h(`span.bar.signed.series-${rises ? 1 : 2}`, h("span", { style: { width: percent(width), marginLeft: percent(value < 0 ? 0.5 - width : 0.5) } }));
}

export const largest = (values) => values.reduce((most, value) => Math.max(most, Math.abs(value ?? 0)), 0);

const range = (values) => [values.reduce((a, b) => Math.min(a, b)), values.reduce((a, b) => Math.max(a, b))];

/** A flat curve still needs some height. */
function padded([low, high]) {
  const least = Math.abs(high) / 1000 || 0.5;
  return high - low < least ? [low - least, high + least] : [low, high];
}

/** About `wanted` round numbers that span from `low` to `high`, at least `least` apart. */
function ticks(low, high, wanted, least) {
  const rough = Math.max(high / wanted - low / wanted, least);
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * ([1, 2, 5].find((multiple) => multiple * power >= rough) ?? 10);
  const start = Math.floor(low / step);
  return Array.from({ length: Math.ceil(high / step) - start + 1 }, (_, index) => (start + index) * step);
}

function tickLabel(level, [low, next]) {
  const step = next - low;
  if (step >= 1e5 || step < 1e-5) return level.toExponential(1);
  return level.toFixed(Math.max(0, Math.ceil(-Math.log10(step) - 1e-6)));
}
