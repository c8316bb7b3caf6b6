// One version of a model, in tabs. The first has its files, lineage, privacy and metrics.

import { deleteVersion, describe, owns, setAlias, whyNot } from "./actions.js";
import { get, local, stepsTo } from "./api.js";
import { h } from "./dom.js";
import { downloads } from "./downloads.js";
import { driftTab } from "./drift.js";
import { evaluationTab } from "./evaluation.js";
import { explanationTab } from "./explanation.js";
import { participationPanel } from "./participation.js";
import { LOCAL } from "./place.js";
import { noiseNotice, privacyCard } from "./privacy.js";
import { reportTab } from "./report.js";
import { headline, metricsTable } from "./scores.js";
import { standingsOf } from "./standings.js";
import * as ui from "./widgets.js";
import { bytes, count, moment, named } from "./words.js";

const TABS = new Map(Object.entries({ overview, explanation: explanationTab, evaluation: evaluationTab, drift: driftTab, report: reportTab }));
const CHECKS = ["evaluation", "drift", "report"];

const tabOf = ({ tab }) => (TABS.has(tab) ? tab : "overview");

export const versionPage = {
  async load({ name, version: wanted, query, data: earlier }) {
    const [version, kind] = [await get(stepsTo({ name, version: wanted })), tabOf(query)];
    const [model, check] = await Promise.all([get(["models", name]), LOCAL && CHECKS.includes(kind) && local([...stepsTo(version), "checks", kind])]);
    return { version, model, check, standings: await standingsOf(model, earlier?.standings) };
  },

  draw({ version, model, check, standings }, view) {
    const shown = tabOf(view.query);
    const tab = (name) => h("a", { href: view.link({ tab: name === "overview" ? null : name }), "aria-current": name === shown }, named(name));
    const alias = () => setAlias(view, model, { number: version.version, about: (number) => standings.about(number) });
    const actions = owns(version) && [
      h("button.primary", { onClick: alias }, "Set an alias"),
      h("button", { onClick: () => describe(view, version) }, "Describe and tag"),
      h("button", { onClick: () => deleteVersion(view, version) }, "Delete"),
    ];
    return [
      ui.heading({ trail: ui.trailTo(version.name), title: version.model, beside: version.aliases.map(ui.aliasChip), about: version.description, actions }),
      h("div.row", h("span.soft", named(version.algorithm)), ui.tagChips(version.tags)),
      !owns(version) && whyNot(version),
      h("nav.tabs", { "aria-label": "About this version" }, [...TABS.keys()].map(tab)),
      h("div.stack", { key: `${version.model} ${shown}` }, TABS.get(shown)(version, view, check?.kind === shown ? check : null)),
    ];
  },
};

function overview(version, view) {
  const { label, value } = headline(version.metrics);
  const set = view.data.standings.setOf(version.version);
  const rivals = set?.versions.length;
  return [
    ui.warnings(version.warnings),
    noiseNotice(version.privacy),
    ui.figures([
      [label, value, rivals > 1 && set.best.includes(version.version) && `best of ${rivals} on the same rows`],
      ["Task", named(version.task)],
      ["Rows", count(version.rows)],
      ["Parties", Object.keys(version.parties).length],
      ["Stored size", bytes(version.parts.reduce((sum, part) => sum + part.size, 0))],
    ]),
    h(
      "div.columns",
      h("div.stack", privacyCard(version)),
      h(
        "div.stack",
        ui.panel("Metrics", metricsTable(version.metrics)),
        ui.panel("Download", downloads(version, view)),
        ui.panel("Lineage", h("div.body", lineage(version))),
      ),
    ),
    participationPanel(version.lineage, version.parties),
    version.document && h("details.panel", h("summary", "Job file"), h("pre", { tabIndex: 0 }, JSON.stringify(version.document, null, 2))),
  ];
}

function lineage({ lineage, parties, parts, created_at: registered, owner }) {
  const digest = (text) => h("code.soft", { title: text }, ` ${text.slice(0, 12)}`);
  const datasets = (party) => Object.entries(lineage.datasets[party] ?? {}).map(([name, mark]) => h("small", name, digest(mark)));
  return ui.facts([
    ["Job", [ui.jobLink(lineage.job), lineage.submitter && h("small", `submitted by ${lineage.submitter}`)]],
    ["Registered", `${moment(registered)}, under ${owner}`],
    ["Started from", lineage.parent && ui.versionLink(lineage.parent)],
    ["Continued in", lineage.children.map((child) => h("div", ui.versionLink(child)))],
    ["Parties and data", Object.entries(parties).map(([party, role]) => h("div", `${party} (${role})`, datasets(party)))],
    ["Stored parts", parts.map((part) => h("div", `${part.party}, ${bytes(part.size)}`, digest(part.sha256)))],
    ["Conversions", lineage.conversions.map((file) => h("div", `${file.filename}, ${bytes(file.size)}`, digest(file.sha256)))],
  ]);
}
