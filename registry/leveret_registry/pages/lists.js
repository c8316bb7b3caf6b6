// The lists of jobs and of models. The registry searches and pages them, and the address holds the search.

import { get, session } from "./api.js";
import { h } from "./dom.js";
import { kindOf } from "./job.js";
import { validationCell } from "./scores.js";
import * as ui from "./widgets.js";
import { NONE, count, named } from "./words.js";

const STATES = ["running", "queued", "awaiting_approval", "succeeded", "failed", "refused", "cancelled"];
const KINDS = ["train", "profile", "check", "predict", "evaluate", "drift"];
const ROWS = 25;

const titled = (names) => names.map((name) => [name, named(name)]);
const shared = () => [
  ["party", "Party", session.members.toSorted().map((name) => [name, name])],
  ["algorithm", "Algorithm", titled(Object.keys(session.algorithms))],
];

/**
 * `filters()` gives [parameter, label, [[value, text], ...]] for each menu. `mark` tells one row from another,
 * and changes when there is new work in it.
 */
function list({ section, about, placeholder, fixed, filters, columns, key, mark, none }) {
  const searched = (query) => Object.fromEntries(["q", ...filters().map(([name]) => name)].map((name) => [name, query[name]]));

  async function load(view) {
    const { cursor } = view.query;
    const parameters = { ...fixed, ...searched(view.query) };
    const [page, top] = await Promise.all([get([section], { ...parameters, cursor, limit: ROWS }), cursor && get([section], { ...parameters, limit: 1 })]);
    const newest = (top || page).items.map(mark)[0];
    if (!cursor || !view.newest) view.newest = newest;
    return { ...page, arrived: newest !== view.newest };
  }

  function draw({ items, next, arrived }, view) {
    const narrowed = Object.values(searched(view.query)).some(Boolean);
    const empty = narrowed || view.query.cursor ? `No ${section} match. ` : none();
    const news = ui.notice("busy", "", ["There is new work. ", h("a", { href: view.link({ cursor: null }) }, "Show the newest")]);
    return [
      ui.heading({ title: named(section), about }),
      searchForm(view, placeholder, filters()),
      h("div", { role: "status" }, arrived && news),
      h("div.panel", ui.table(named(section), items, columns, { key, cards: true, empty: [empty, narrowed && ui.link("Clear the search", [section])] })),
      ui.pager(view, next),
    ];
  }

  return { load, draw };
}

function searchForm(view, placeholder, filters) {
  const type = (event) => view.replace({ q: event.target.value, cursor: null });
  const menu = ([name, label, options]) => {
    const value = view.query[name] ?? "";
    const choose = (event) => (location.hash = view.link({ [name]: event.target.value, cursor: null }));
    const all = new Map([["", "Any"], ...options]);
    if (!all.has(value)) all.set(value, value);
    return ui.field(label, h("select", { value, onChange: choose }, [...all].map(([key, text]) => h("option", { key, value: key }, text))));
  };
  return h(
    "form.search",
    { role: "search", onSubmit: (event) => event.preventDefault() },
    ui.field("Search", h("input", { type: "search", placeholder, maxLength: 200, value: view.query.q ?? "", onInput: type })),
    filters.map(menu),
  );
}

const madeBy = (job) => (job.model ? [ui.versionLink(job.model, `Version ${job.model.split("/")[1]}`), job.model_deleted && h("small", "Deleted")] : NONE);

export const jobList = list({
  section: "jobs",
  about: "Training and scoring across the federation, as the parties report it.",
  placeholder: "Name or id",
  fixed: { history: "false" },
  filters: () => [["state", "State", titled(STATES)], ["kind", "Kind", titled(KINDS)], ...shared()],
  key: (job) => job.job,
  mark: (job) => job.job,
  none: () => ["No jobs yet. Start one with ", h("code", "leveret run JOB"), "."],
  columns: [
    ["Job", (job) => [ui.link(job.name ?? job.job, ["jobs", job.job]), h("small", kindOf(job))], "lead"],
    ["State", (job) => ui.stateBadge(job.state)],
    ["Progress", ui.progress],
    ["Parties", (job) => [Object.keys(job.parties).join(", "), job.submitter && job.submitter !== job.lead && h("small", `for ${job.submitter}`)], "words"],
    ["Validation", (job) => validationCell(job.metrics), "number"],
    ["Model", madeBy, "whole"],
    ["Submitted", (job) => ui.when(job.created_at)],
  ],
});

const aliasChips = (model) =>
  Object.entries(model.aliases).map(([alias, number]) => h("span.chip.busy", { key: alias }, `@${alias} → ${number}`));

export const modelList = list({
  section: "models",
  about: "Every job that trains a model registers a version of it here.",
  placeholder: "Name",
  fixed: { order: "newest" },
  filters: () => [["aliased", "State", [["true", "Has an alias"], ["false", "Has no alias"]]], ...shared()],
  key: (model) => model.name,
  mark: (model) => model.latest.model,
  none: () => "No models yet. One appears when a training job succeeds.",
  columns: [
    ["Model", (model) => [ui.link(model.name, ["models", model.name]), h("small", `${named(model.algorithm)} · owned by ${model.owner}`)], "lead"],
    ["Newest", (model) => [ui.versionLink(model.latest.model, `Version ${model.latest.version}`), h("small", ui.when(model.latest.created_at))]],
    ["Its validation", (model) => validationCell(model.latest.metrics), "number"],
    ["Versions", (model) => count(model.version_count), "number"],
    ["Aliases", (model) => ui.chips(aliasChips(model)), "words wide"],
  ],
});
