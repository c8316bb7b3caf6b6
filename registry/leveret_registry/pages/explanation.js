// What a model made of its columns: importance, coefficients and a scorecard's points.

import { local, stepsTo } from "./api.js";
import { largest, signedBar } from "./chart.js";
import { h } from "./dom.js";
import { LOCAL } from "./place.js";
import { columnName, ranking, seriesOf } from "./ranking.js";
import * as ui from "./widgets.js";
import { count, score, signed } from "./words.js";

export function explanationTab(version, view) {
  if (!LOCAL) {
    const why = version.sealed ? "is in the parties' sealed parts, which the registry cannot read" : "is worked out from the model's file, on your own machine";
    return ui.elsewhere("Importance and points", `Each column's importance, with any coefficients and points, ${why}.`, `leveret models explain ${version.model}`);
  }
  const opened = view.once(`explanation ${version.model}`, () => local([...stepsTo(version), "explanation"]));
  return ui.loaded(opened, (found) => [importance(found), points(found, version), coefficients(found)]);
}

function importance({ method, columns, notes }) {
  const series = seriesOf(columns);
  const line = (column) => ({
    key: `${column.party}:${column.column}`,
    name: [columnName(column), column.code && h("small", `known to others as ${column.code}`)],
    value: column.importance,
    text: score(column.importance),
    note: column.splits !== null && `${count(column.splits)} ${column.splits === 1 ? "split" : "splits"}`,
    series: series(column),
  });
  const coded = columns.some(({ party, column }) => party && /^#\d+$/.test(column));
  const said = [method, coded && "A code such as #3 stands for a column whose owner does not share its name.", ...notes];
  return ui.panel("Importance", [h("p.body.soft", said.filter(Boolean).join(" ")), ranking(columns.map(line))]);
}

function points({ columns, base_points: base }, version) {
  const binned = columns.filter((column) => column.bins.length > 0);
  if (binned.length === 0) return null;
  const most = largest(binned.flatMap((column) => column.bins.map((bin) => bin.points)));
  const table = (column) => {
    const has = (key) => column.bins.some((bin) => bin[key] != null);
    const lines = ui.table(`Bins of ${column.party} ${column.column}`, column.bins, [
      ["Bin", (bin, place) => bin.label ?? `${bin.kind} ${place + 1}`, "words"],
      has("rows") && ["Rows", (bin) => count(bin.rows), "number"],
      has("woe") && ["Evidence", (bin) => signed(bin.woe, 3), "number"],
      has("points") && ["Points", (bin) => h("div.gauge", signedBar(bin.points, most, bin.points < 0), h("strong", signed(bin.points))), "number"],
    ]);
    return h("div.inset", h("h3", columnName(column)), lines);
  };
  const start = base !== null && ["A row starts at ", h("strong", `${count(base)} points`), ", and each column adds those of its bin. To save your own columns' table:"];
  const about = start && h("div.stack.close", h("p", start), ui.command(`leveret models explain ${version.model} --points points.csv`));
  return ui.panel(most ? "Points" : "Bins", h("div.body.stack", about, h("div.columns", binned.map(table))));
}

function coefficients({ columns, intercepts }) {
  const termsOf = (column) => (column.terms.length > 0 ? column.terms : [{ ...column, input: column.column }]).map((term) => ({ ...term, owner: column }));
  const terms = [...columns.flatMap(termsOf), ...intercepts].filter((term) => term.coefficient != null);
  if (terms.length === 0) return null;
  const name = ({ owner, input }) => (owner ? [columnName(owner), input !== owner.column && h("small", input)] : "Intercept");
  const table = ui.table("Each term", terms, [
    ["Column", name, "words"],
    terms.some((term) => term.label != null) && ["Class", (term) => String(term.label ?? ""), "words"],
    ["Coefficient", (term) => score(term.coefficient), "number"],
    terms.some((term) => term.standard_error != null) && ["Standard error", (term) => score(term.standard_error), "number"],
  ]);
  return ui.panel("Coefficients", table);
}
