// Who did what to a model, and when: from these pages, a command or a program.

import { h } from "./dom.js";
import * as ui from "./widgets.js";

export function recordPanel(record, view) {
  const columns = [
    ["What", (change) => inWords(change, view.name), "lead"],
    ["Who", (change) => change.by, "words"],
    ["When", (change) => ui.when(change.at)],
  ];
  const table = ui.table("Each change", record.items, columns, { key: (change) => change.id, cards: true, empty: "Nothing has been changed yet." });
  return ui.panel("Record of changes", [table, ui.pager(view, record.next, "changes")]);
}

function inWords({ kind, subject, from, to, version }, name) {
  const end = (number) => ui.versionLink(`${name}/${number}`, `version ${number}`);
  const texts = [to && h("small", "Now: ", to), from && h("small", "Was: ", from)];
  if (kind === "deletion") return h("span", "Deleted ", end(version));
  if (kind === "description") return h("span", "Described ", end(version), texts);
  if (kind === "tag") return h("span", to === null ? "Removed the tag " : "Set the tag ", h("strong", subject), " of ", end(version), texts);
  const alias = ui.aliasChip(subject);
  if (!to) return h("span", "Removed ", alias, " from ", end(from));
  return from ? h("span", "Moved ", alias, " from ", end(from), " to ", end(to)) : h("span", "Set ", alias, " to ", end(to));
}
