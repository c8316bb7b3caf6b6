// Metrics come as {train: {auc: ...}, validate: {...}}. The two are never set against each other.

import { h } from "./dom.js";
import { table } from "./widgets.js";
import { NONE, named, score } from "./words.js";

export const SPLITS = ["train", "validate"];

const HEADLINES = ["auc", "accuracy", "rmse"];
const HIGHER = ["auc", "gini", "ks", "accuracy", "precision", "recall", "f1", "r2", "explained_variance"];

export const bestOf = (name, values) => (HIGHER.includes(name) ? Math.max : Math.min)(...values);

/** The metrics that have a value in any of `sets`, the best known first. */
export function metricNames(sets) {
  const names = new Set(sets.flatMap((set) => Object.keys(set ?? {}).filter((key) => Number.isFinite(set[key]))));
  return [...new Set([...["auc", "gini"].filter((name) => names.has(name)), ...names])];
}

/** The metric that stands for one split's `values`, if they have any. */
function chief(values) {
  const names = metricNames([values]);
  return HEADLINES.find((each) => names.includes(each)) ?? names[0];
}

/** The one figure that stands for a model: on held-out rows, if there are any. */
export function headline(metrics) {
  const split = SPLITS.findLast((each) => chief(metrics[each]));
  if (!split) return { label: "Score", value: NONE };
  const name = chief(metrics[split]);
  return { label: `${named(split)} ${named(name)}`, value: score(metrics[split][name]) };
}

export function scoreCell(values) {
  const name = chief(values);
  return name ? [h("span.soft", `${named(name)} `), score(values[name])] : NONE;
}

export const validationCell = ({ train, validate }) => (chief(train) && !chief(validate) ? h("span.soft", "Not validated") : scoreCell(validate));

/** `baseline` holds the same metrics for a model of the guest's columns alone. */
export function metricsTable(metrics, baseline) {
  const columns = SPLITS.filter((split) => metrics[split]).map((split) => [named(split), metrics[split]]);
  const last = SPLITS.findLast((split) => baseline?.[split]);
  if (last) columns.push([`Guest alone, ${named(last).toLowerCase()}`, baseline[last]]);
  return table(
    "Each metric",
    metricNames(columns.map(([, values]) => values)),
    [["Metric", (name) => named(name)], ...columns.map(([title, values]) => [title, (name) => score(values[name]), "number"])],
    { key: (name) => name, empty: "No metrics have been reported." },
  );
}
