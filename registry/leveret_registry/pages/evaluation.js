// How well a version does: on the rows that training kept aside, or on rows of the reader's choice.

import { get, local, stepsTo } from "./api.js";
import { chart } from "./chart.js";
import { checkForm, datasetOptions, origin } from "./checks.js";
import { h } from "./dom.js";
import { LOCAL } from "./place.js";
import { metricNames } from "./scores.js";
import * as ui from "./widgets.js";
import { NONE, count, fixed, named, percent, score } from "./words.js";

const SPLITS = { train: "training rows", validate: "validation rows", calibrate: "rows that training set aside for calibration" };
const HEADLINES = { binary: ["auc", "gini", "ks"], multi: ["auc", "accuracy"], regression: ["rmse", "r2"] };
const VERDICTS = { better: ["Better", "good"], worse: ["Worse", "bad"], chance: ["Within chance"] };
const MOST_CURVES = 6;

export function evaluationTab(version, view, check) {
  const line = `leveret evaluate ${version.model} ${datasetOptions(version)}`;
  if (!LOCAL && version.sealed) return ui.elsewhere("Evaluation", "The charts and tables are in the guest's sealed part, which the registry cannot read.", line);
  const kept = () => view.once(`evaluation ${version.model}`, () => (LOCAL ? local : get)([...stepsTo(version), "evaluation"]));
  const wording = { kind: "evaluation", title: "Evaluate on other rows", verb: "Evaluate", about: "Name rows whose outcome is known.", labelled: true, folded: true };
  return [
    LOCAL && checkForm(version, view, check, wording),
    check?.result ? evaluation(check.result, origin(check)) : ui.loaded(kept(), fromTraining),
    !LOCAL && ui.elsewhere(wording.title, "Your rows never reach the registry, so that is done on your own machine.", line),
  ];
}

function fromTraining({ split, evaluation: found }) {
  if (!found) return ui.notice("busy", "No evaluation is kept", "Only a whole model or the guest's part has one, and none from the first release. Evaluate it on labelled rows to get one.");
  const flattered = split === "train" && ui.notice("warn", "", "The job had no validation rows, so these figures flatter the model. Evaluate it on others.");
  return [flattered, evaluation(found, `Of the ${SPLITS[split]}, as training measured them.`)];
}

const span = (interval) => (interval?.low == null ? null : `${score(interval.low)} to ${score(interval.high)}`);

function evaluation(found, where) {
  const { metrics, intervals, against = [], classes = [], segments = [], lift = [] } = found;
  const tile = (name) => name in metrics && [named(name), score(metrics[name]), span(intervals?.[name]) && `95%: ${span(intervals[name])}`];
  const rest = { "got the fallback's score": found.fallback?.rows, "are unknown to a host": found.unmatched, failed: found.failed };
  const leftOut = Object.entries(rest).map(([what, rows]) => rows > 0 && ` ${count(rows)} more rows ${what}, and are left out.`);
  const curves = classes.length > 0 ? classes.map((one) => ({ ...one, label: String(one.label) })) : [{ ...found, label: found.model ?? "This version" }, ...against.map((one) => ({ ...one, label: one.model }))];
  const drawn = charts(curves.slice(0, MOST_CURVES));
  const beside = [drawn.at(-1), found.confusion && confusion(found.confusion)].filter(Boolean);
  return [
    h("p", where, leftOut, found.weighted && " Rows count by their weight.", drawn.length === 0 && " It has no charts, which take more rows or an evaluation of your own."),
    ui.warnings([...new Set([found, ...against].flatMap((one) => one.warnings ?? []))]),
    ui.figures([...HEADLINES[found.task].map(tile), ["Rows", count(found.rows), found.flagged > 0 && `${count(found.flagged)} flagged`]]),
    against.map((other) => other.comparison && differences(`Against ${other.model}`, "The other", other.comparison)),
    h("div.columns", drawn.slice(0, -1), beside.length > 0 && h("div.stack", beside), metricsPanel(found)),
    found.gain && differences("Gain over the guest alone", "Guest alone", found.gain),
    segments.length > 0 && bySegment(found),
    lift.length > 0 && deciles(lift),
  ];
}

function charts(curves) {
  const series = (points) => curves.map((one) => ({ label: one.label, points: points(one) ?? [] }));
  const roc = series((one) => one.roc);
  const calibration = series((one) => one.lift?.map((band) => [band.predicted, band.observed]));
  const lift = series((one) => one.lift?.filter((band) => band.lift !== null).map((band) => [band.decile, band.lift]));
  const ends = (lines) => [Math.min, Math.max].map((end) => end(...lines.flatMap((line) => line.points.map(([place]) => place))));
  const panel = (title, dotted, lines, axes, level = (place) => place) =>
    lines.some((line) => line.points.length > 0) &&
    ui.panel(title, chart(title, lines, { ...axes, guide: ends(lines).map((place) => [place, level(place)]) }), h("small", `The dotted line is ${dotted}`));
  return [
    panel("ROC curve", "chance", roc, { across: "Share of negatives called positive", up: "Positives caught" }),
    panel("Calibration", "perfect", calibration, { across: "Mean prediction of a decile", up: "Mean outcome" }),
    panel("Lift", "the mean", lift, { across: "Decile of the score, highest first", up: "Times the mean", whole: true }, () => 1),
  ].filter(Boolean);
}

function metricsPanel({ metrics, intervals }) {
  const columns = [
    ["Metric", (name) => named(name)],
    ["Value", (name) => score(metrics[name]), "number"],
    intervals && ["95% interval", (name) => span(intervals[name]) ?? NONE, "number"],
  ];
  return ui.panel("Metrics", ui.table("Each metric", metricNames([metrics]), columns, { empty: "No row was scored." }));
}

function confusion({ classes, matrix, cut_off: cutOff }) {
  const called = classes.map((label, place) => [`Called ${label}`, (line) => count(line[place]), "number"]);
  const table = ui.table("Rows by class", matrix, [["True class", (_, place) => String(classes[place]), "words"], ...called]);
  return ui.panel("Confusion matrix", table, cutOff !== null && h("small", `A score above ${cutOff} is called positive`));
}

function differences(title, other, compared) {
  const table = ui.table(`${title}, by metric`, Object.entries(compared.differences), [
    ["Metric", ([name]) => named(name)],
    ["Verdict", ([, one]) => ui.badge(...(VERDICTS[one.verdict] ?? ["Untested"]))],
    ["This version", ([, one]) => score(one.value), "number"],
    [other, ([, one]) => score(one.other), "number"],
    ["95% interval of the difference", ([, one]) => span(one) ?? NONE, "number"],
  ], { empty: "Too few rows have both answers." });
  return ui.panel(title, table, h("small", `On the ${count(compared.rows)} rows that both scored`));
}

function bySegment({ segments, segment_column: column, task }) {
  const [first, ...others] = HEADLINES[task];
  const metric = (name) => [named(name), (one) => score(one.metrics[name]), "number"];
  const table = ui.table("Each segment", segments, [
    ["Segment", (one) => one.segment, "words"],
    ["Rows", (one) => count(one.rows), "number"],
    metric(first),
    ["95% interval", (one) => span(one.intervals[first]) ?? NONE, "number"],
    ...others.map(metric),
  ]);
  return ui.panel(`By ${column}`, table);
}

function deciles(bands) {
  const table = ui.table("Each decile", bands, [
    ["Decile", (band) => band.decile],
    ["Score above", (band) => score(band.low), "number"],
    ["Rows", (band) => count(band.rows), "number"],
    ["Predicted", (band) => score(band.predicted), "number"],
    ["Observed", (band) => score(band.observed), "number"],
    ["Lift", (band) => fixed(band.lift, 2), "number"],
    ["Captured", (band) => percent(band.captured), "number"],
  ]);
  return ui.panel("Deciles", table);
}
