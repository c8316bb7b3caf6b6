// Columns in order of a figure. One that has more to show opens in place.

import { bar, largest } from "./chart.js";
import { h } from "./dom.js";

export const columnName = ({ party, column }) => [party && h("span.soft", `${party}:`), column];

/** Each of `lines` is {key, name, value, text, note, series, more}. The first starts open. */
export function ranking(lines, most = largest(lines.map((line) => line.value))) {
  const item = ({ key, name, value, text, note, series, more }, place) => {
    const cells = [h("span.name", name), bar(value, most, series), h("span.number", text), h("span.note", note)];
    return h("li", { key }, more ? h("details", { open: place === 0 }, h("summary.line", cells), h("div.more", more)) : h("div.line", cells));
  };
  return h("ol.ranking", lines.map(item));
}

/** A colour for each party of `columns`. */
export function seriesOf(columns) {
  const parties = [...new Set(columns.map((column) => column.party))].sort();
  return (column) => parties.indexOf(column.party) % 6;
}
