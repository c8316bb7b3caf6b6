// A profile: what each column says about the label. The registry holds it sealed for the guest.

import { largest, signedBar } from "./chart.js";
import { h } from "./dom.js";
import { columnName, ranking, seriesOf } from "./ranking.js";
import * as ui from "./widgets.js";
import { NONE, count, fixed, percent, signed } from "./words.js";

const TRENDS = { rises: "Rises with the value", falls: "Falls with the value", peak: "Rises, then falls", valley: "Falls, then rises" };
const SCALE = "Under 0.02 is of no use, and over 0.3 strong.";

/** `own` is what the reader's keys have opened, where the pages have any. */
export function profileOf(job, own) {
  if (!own) {
    const why = `The whole profile, with each column's bins, is sealed for ${job.lead}, and the registry cannot read it. A host keeps what it may see.`;
    return [pooledValues(job), ui.elsewhere("Profile", why, `leveret jobs show ${job.job}`)];
  }
  return ui.loaded(own, ({ profile, notes }) => {
    if (profile) return [ui.warnings(profile.warnings.filter((text) => !job.warnings.includes(text))), ranked(profile)];
    const sealed = ui.notice("busy", "", `The columns' values are sealed for ${job.lead}, unless it has erased them.`);
    return [sealed, pooledValues(job), Object.entries(notes).map(([party, noted]) => noted.fine_bins && fineBins(party, noted.fine_bins))];
  });
}

const strength = (iv) => (iv < 0.02 ? "No use" : iv < 0.1 ? "Weak" : iv <= 0.3 ? "Medium" : "Strong");
const panelOf = (about, lines) => ui.panel("Columns by information value", [h("p.body.soft", about), ranking(lines)]);

/** What every party of a horizontal job is told. */
function pooledValues({ information_values: values }) {
  const lines = Object.entries(values ?? {}).map(([name, value]) => ({ key: name, name, value, text: fixed(value, 3), note: strength(value) }));
  return values && panelOf(SCALE, lines.toSorted((a, b) => b.value - a.value));
}

function ranked({ columns, classes, rows, ids }) {
  const shares = Object.entries(ids).map(([party, own]) => `${percent(rows / own, 0)} of ${party}'s ${count(own)}`);
  const overlap = shares.length > 0 ? `${count(rows)} ids are shared: ${shares.join(", ")}. ` : "";
  const target = classes.length === 2 ? `a label of '${classes[1]}'` : "each class against the others, on average";
  const series = seriesOf(columns);
  const line = (column) => ({
    key: `${column.party}:${column.column}`,
    name: columnName(column),
    value: column.iv,
    text: fixed(column.iv, 3),
    note: column.looks_like_leak ? ui.badge("May be a leak", "warn") : strength(column.iv),
    series: series(column),
    more: [about(column), binTable(column, classes)],
  });
  return panelOf(`${overlap}The values are for ${target}. ${SCALE} Open a column for its bins.`, columns.map(line));
}

function about({ trend, gap_rate: gaps, closest }) {
  return ui.facts([
    ["Rate", TRENDS[trend]],
    ["Gaps", percent(gaps)],
    ["Most like", closest && [columnName(closest), `, with a correlation of ${fixed(closest.correlation, 2)}`]],
  ]);
}

function binTable({ party, column, bins }, classes) {
  const most = largest(bins.map((bin) => bin.woe));
  const parts = ({ kind, parts: fine }) => (kind === "amount" && fine.length > 1 ? `${fine[0]} to ${fine.at(-1)}` : fine.join(", "));
  const evidence =
    classes.length === 2
      ? [
          ["Rate", (bin) => percent(bin.rate), "number"],
          ["Weight of evidence", (bin) => h("div.gauge", signedBar(bin.woe, most), signed(bin.woe, 3)), "number"],
        ]
      : classes.map((label, place) => [`Evidence for ${label}`, (bin) => (bin.class_woe ? signed(bin.class_woe[place], 3) : NONE), "number"]);
  return ui.table(`Bins of ${party ?? ""} ${column}`, bins, [
    ["Bin", (bin) => bin.label ?? `${bin.kind} (fine bins ${parts(bin)})`, "words"],
    ["Rows", (bin) => count(bin.rows), "number"],
    ...evidence,
  ]);
}

function fineBins(party, columns) {
  const rows = columns.flatMap((one) => one.bins.map((holds, place) => ({ ...one, holds, place })));
  const table = ui.table("Fine bins", rows, [
    ["Column", (row) => row.place === 0 && [h("strong", row.column), h("small", `shown as ${row.shown_as}`)], "words"],
    ["Fine bin", (row) => row.place + 1, "number"],
    ["Holds", (row) => row.holds, "words"],
    ["Rows", (row) => count(row.rows[row.place]), "number"],
  ]);
  return ui.panel(`${party}'s own columns`, table);
}
