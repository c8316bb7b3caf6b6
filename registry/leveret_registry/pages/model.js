// One model: its aliases, its versions and the record of changes.

import { owns, removeAlias, rollBack, setAlias, whyNot } from "./actions.js";
import { get } from "./api.js";
import { MOST_COMPARED } from "./comparison.js";
import { h, route } from "./dom.js";
import { weakest } from "./privacy.js";
import { recordPanel } from "./record.js";
import { scoreCell, validationCell } from "./scores.js";
import { standingsOf } from "./standings.js";
import * as ui from "./widgets.js";
import { NONE, count, named } from "./words.js";

export const modelPage = {
  async load({ name, query, data: earlier }) {
    const [found, logged] = await Promise.allSettled([get(["models", name]), get(["models", name, "changes"], { cursor: query.changes, limit: 10 })]);
    const [model, record] = [found.value, logged.value];
    if (record && found.reason?.status === 404) return { record }; // It outlasts the last version.
    if (!model || !record) throw found.reason ?? logged.reason;
    const versions = query.cursor ? await get(["models", name, "versions"], { cursor: query.cursor }) : { items: model.versions, next: model.next };
    return { model, versions, record, standings: await standingsOf(model, earlier?.standings) };
  },

  draw({ model, versions, record, standings }, view) {
    const about = model ? `${named(model.algorithm)} · owned by ${model.owner}` : "All its versions have been deleted.";
    return [
      ui.heading({ trail: ui.trailTo(view.name).slice(0, 1), title: view.name, about }),
      model && aliasPanel(model, standings, view),
      model && versionPanel(model, versions, standings, view),
      recordPanel(record, view),
    ];
  },
};

function aliasPanel(model, standings, view) {
  const offer = (alias) => (standings.suggested === model.aliases[alias] ? "" : (standings.suggested ?? ""));
  const choose = (alias) => () => setAlias(view, model, { alias, number: offer(alias), about: (number) => standings.about(number) });
  const buttons = (alias) => {
    const { from: before, from_deleted: gone } = model.last_moves[alias] ?? {};
    const button = (text, onClick) => h("button.small", { "aria-label": `${text}: ${alias}`, onClick }, text);
    return h(
      "div.row.end",
      gone ? h("small", `No way back: version ${before} is deleted`) : before && button(`Roll back to ${before}`, () => rollBack(view, model, alias, before)),
      button("Move", choose(alias)),
      button("Remove", () => removeAlias(view, model, alias)),
    );
  };
  const since = (move) => (move ? [ui.when(move.at), h("small", `by ${move.by}`)] : NONE);
  const columns = [
    ["Alias", ui.aliasChip, "lead"],
    ["Points at", (alias) => ui.versionLink(`${model.name}/${model.aliases[alias]}`, `Version ${model.aliases[alias]}`)],
    ["Since", (alias) => since(model.last_moves[alias]), "words"],
    owns(model) && ["Change", buttons, "actions"],
  ];
  const hint = owns(model) && standings.suggested && [
    ` To put version ${standings.suggested} to use, set one here or run `,
    h("code", `leveret models alias ${model.name}/${standings.suggested} champion`),
    ".",
  ];
  const table = ui.table("Each alias", Object.keys(model.aliases), columns, { key: (alias) => alias, cards: true, empty: ["No alias yet.", hint] });
  const first = Object.keys(model.aliases).length === 0;
  return ui.panel("Aliases", table, owns(model) ? h("button.primary", { onClick: choose(first ? "champion" : "") }, "Set an alias") : whyNot(model));
}

function versionPanel(model, versions, standings, view) {
  const chosen = (view.chosen ??= versions.items.slice(0, 2).map((each) => each.version));
  const tick = ({ version }) => {
    const on = chosen.includes(version);
    return h("input", {
      type: "checkbox",
      "aria-label": `Compare version ${version}`,
      checked: on,
      disabled: !on && chosen.length >= MOST_COMPARED,
      onChange: () => view.update({ chosen: on ? chosen.filter((other) => other !== version) : [...chosen, version] }),
    });
  };
  const compare = () => {
    location.hash = route(["models", model.name], { compare: chosen.toSorted((a, b) => a - b).join(",") });
  };
  const title = (each) => h("div.ticked", tick(each), h("div", ui.versionLink(each.model, `Version ${each.version}`), h("small.clamp", each.description)));
  const columns = [
    ["Version", title, "lead"],
    ["Validation", (each) => [validationCell(each.metrics), standings.mark(each.version)], "number"],
    ["Training", (each) => scoreCell(each.metrics.train), "number"],
    ["Rows", (each) => count(each.rows), "number"],
    ["Weakest protection", weakest],
    ["Registered", (each) => ui.when(each.created_at)],
    ["Aliases and tags", (each) => ui.chips(each.aliases.map(ui.aliasChip), ui.tagChips(each.tags)), "words wide"],
  ];
  const table = ui.table("Each version", versions.items, columns, { key: (each) => each.version, cards: true, empty: "There are no further versions." });
  const button = model.version_count > 1 && h("button", { disabled: chosen.length < 2, onClick: compare }, "Compare ticked versions");
  return ui.panel("Versions", [advice(model, standings), table, ui.pager(view, versions.next)], button);
}

function advice(model, standings) {
  if (model.version_count === 1) return null;
  const { sets, suggested, leading } = standings;
  const [own, other] = [model.latest.version, suggested ?? sets[0]?.best[0]];
  const rival = other === own ? sets.find((set) => set !== standings.setOf(own))?.best[0] : other;
  const apart = sets.length > 1 && [
    h("p", "Versions were validated on different rows, labels or metrics. Only scores with the same letter can be compared. To test two on the same rows:"),
    ui.command(`leveret evaluate ${model.name}/${own} --against ${model.name}/${rival} --dataset …`),
  ];
  return h(
    "div.body.stack.close.advice",
    sets.length === 0 && h("p", "No version has a validation score, so none is marked as best. Training scores flatter a model."),
    leading?.versions.length > 1 && h("p", h("strong", standings.about(suggested))),
    apart,
  );
}
