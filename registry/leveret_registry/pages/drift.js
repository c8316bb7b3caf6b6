// How far new rows have moved from the training rows, as the population stability index (PSI).

import { bar, largest } from "./chart.js";
import { checkForm, datasetOptions, origin } from "./checks.js";
import { h } from "./dom.js";
import { LOCAL } from "./place.js";
import { columnName, ranking } from "./ranking.js";
import * as ui from "./widgets.js";
import { count, fixed, percent } from "./words.js";

const [SHIFTED, DRIFTED] = [0.1, 0.25];

export function driftTab(version, view, check) {
  if (!LOCAL) {
    const why = "Drift compares new rows with the training rows. Neither the rows nor the result is open to the registry.";
    return ui.elsewhere("Drift", why, `leveret drift ${version.model} ${datasetOptions(version)}`);
  }
  const about = "Name recent rows, which need no outcome, to see whether they are still like the training rows.";
  return [
    checkForm(version, view, check, { kind: "drift", title: "Check new rows", verb: "Check for drift", about }),
    check?.result && drift(check.result, origin(check)),
  ];
}

function drift(found, where) {
  const scores = found.scores.map((one) => [found.scores.length > 1 ? `Score of ${one.label}` : "The score", one]);
  const drifted = found.columns.filter((column) => column.psi > DRIFTED).length;
  const [tone, verdict] = found.drifted ? ["bad", "These rows have drifted"] : found.complete ? ["good", "No index is above the threshold"] : ["warn", "Some indices are unknown"];
  return [
    ui.notice(tone, verdict, `${where} An index under ${SHIFTED} is stable, and one over ${DRIFTED} calls for action.`),
    ui.warnings(found.warnings),
    ui.figures([
      ["Index of the score", found.score_psi === null ? "Unknown" : fixed(found.score_psi, 3), `chance stays under ${fixed(found.by_chance, 3)}`],
      ["Columns that drifted", `${drifted} of ${found.columns.length}`],
      ["Rows", count(found.rows), found.unmatched > 0 && `${count(found.unmatched)} more are unknown to a host`],
      ["Training rows", count(found.training_rows)],
    ]),
    ui.panel("Columns", driftTable(found.columns.map((column) => [columnName(column), column]))),
    scores.length > 0 && ui.panel("Score", driftTable(scores)),
  ];
}

/** Each of `indices` is [name, {psi, bins}]. Only a column's owner has its bins. */
export function driftTable(indices) {
  const line = ([name, { psi, bins }], key) => ({ key, name, value: psi, text: fixed(psi, 3), note: judged(psi), more: bins?.length > 0 && shares(bins) });
  return ranking(indices.map(line), largest([DRIFTED, ...indices.map(([, one]) => one.psi)]));
}

function judged(psi) {
  if (psi === null) return ui.badge("Unknown");
  return psi > DRIFTED ? ui.badge("Drifted", "bad") : psi >= SHIFTED ? ui.badge("Shifted", "warn") : ui.badge("Stable", "good");
}

function shares(bins) {
  const most = largest(bins.flatMap((bin) => [bin.training, bin.now]));
  const share = (key, series) => (bin) => h("div.gauge", bar(bin[key], most, series), percent(bin[key]));
  return ui.table("Share of rows in each bin", bins, [
    ["Bin", (bin) => bin.bin, "words"],
    ["In training", share("training", 4), "number"],
    ["Now", share("now", 0), "number"],
  ]);
}
