// Curves over epochs, drawn as SVG.

import { h, svg } from "./dom.js";
import { score } from "./words.js";

const [WIDTH, HEIGHT] = [520, 196];
const [LEFT, RIGHT, TOP, BOTTOM] = [52, WIDTH - 14, 8, HEIGHT - 36];
const MOST_MARKERS = 40;

/** Each of `series` is {label, points: [[epoch, value], ...]}. Points that are not numbers are left out. */
export function chart(title, series) {
  const lines = series
    .map((line, index) => ({ ...line, index, points: line.points.filter((point) => point.every(Number.isFinite)) }))
    .filter((line) => line.points.length);
  if (lines.length === 0) return h("p.empty", "No epoch has been reported.");

  const all = lines.flatMap((line) => line.points);
  const [first, last] = range(all.map(([epoch]) => epoch));
  const epochs = ticks(first, last, 8, 1).filter((epoch) => first <= epoch && epoch <= last);
  const levels = ticks(...padded(range(all.map(([, value]) => value))), 4, 0);
  const x = (epoch) => LEFT + (RIGHT - LEFT) * (last > first ? (epoch - first) / (last - first) : 0.5);
  const y = (value) => BOTTOM - ((BOTTOM - TOP) * (value - levels[0])) / (levels.at(-1) - levels[0]);

  const drawing = svg(
    "svg",
    { class: "chart", viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: "img", "aria-label": `${title} by epoch` },
    levels.map((level) => [
      svg("line", { x1: LEFT, x2: RIGHT, y1: y(level), y2: y(level) }),
      svg("text", { x: LEFT - 8, y: y(level) + 4, "text-anchor": "end" }, tickLabel(level, levels[1] - levels[0])),
    ]),
    epochs.map((epoch) => svg("text", { x: x(epoch), y: BOTTOM + 17, "text-anchor": "middle" }, epoch)),
    svg("text", { x: (LEFT + RIGHT) / 2, y: HEIGHT - 3, "text-anchor": "middle" }, "Epoch"),
    lines.map(({ label, index, points }) =>
      svg(
        "g",
        { class: `series-${index}` },
        svg("polyline", { points: points.map(([epoch, value]) => `${x(epoch)},${y(value)}`).join(" ") }),
        (points.length > MOST_MARKERS ? points.slice(-1) : points).map(([epoch, value]) =>
          svg("circle", { cx: x(epoch), cy: y(value), r: 3 }, svg("title", {}, `${label}, epoch ${epoch}: ${score(value)}`)),
        ),
      ),
    ),
  );
  const legend = lines.map(({ label, index }) => h(`span.series-${index}`, label));
  return h("div.body", drawing, h("div.row.legend", legend));
}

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

function tickLabel(level, step) {
  if (step >= 1e5 || step < 1e-5) return level.toExponential(1);
  return level.toFixed(Math.max(0, Math.ceil(-Math.log10(step) - 1e-6)));
}
