// Metrics come as {train: {auc: ...}, validate: {...}}.

import { h } from "./dom.js";
import { table } from "./widgets.js";
import { NONE, named, score } from "./words.js";

export const SPLITS = ["train", "validate"];

const HEADLINES = ["auc", "accuracy", "rmse"];
const HIGHER = ["auc", "ks", "accuracy", "precision", "recall", "f1", "r2", "explained_variance"];

export const bestOf = (name, values) => (HIGHER.includes(name) ? Math.max : Math.min)(...values);

/** The metrics that have a value in any of `sets`, the best known first. */
export function metricNames(sets) {
  const names = new Set(sets.flatMap((set) => Object.keys(set ?? {}).filter((key) => Number.isFinite(set[key]))));
  return [...new Set([...HEADLINES.slice(0, 1).filter((name) => names.has(name)), ...names])];
}

/** The one figure that stands for a model: on held-out rows, if there are any. */
export function headline(metrics) {
  const split = SPLITS.findLast((each) => metricNames([metrics[each]]).length);
  if (!split) return { label: "Score", value: NONE };
  const names = metricNames([metrics[split]]);
  const name = HEADLINES.find((each) => names.includes(each)) ?? names[0];
  return { label: `${named(split)} ${named(name)}`, value: score(metrics[split][name]) };
}

export function headlineCell(metrics) {
  const { label, value } = headline(metrics);
  return [value, value !== NONE && h("small", label)];
}

/** `baseline` holds the same metrics for a model of the guest's columns alone. */
export function metricsTable(metrics, baseline) {
  const columns = SPLITS.filter((split) => metrics[split]).map((split) => [named(split), metrics[split]]);
  const last = SPLITS.findLast((split) => baseline?.[split]);
  if (last) columns.push([`Guest alone, ${named(last).toLowerCase()}`, baseline[last]]);
  return table(
    metricNames(columns.map(([, values]) => values)),
    [["Metric", named], ...columns.map(([title, values]) => [title, (name) => score(values[name]), "number"])],
    "No metrics have been reported.",
  );
}
