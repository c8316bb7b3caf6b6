// The pieces that several views use.

import { h, present, route } from "./dom.js";
import { NONE, count, moment, named } from "./words.js";

const TONES = {
  running: "busy",
  awaiting_approval: "warn",
  succeeded: "good",
  failed: "bad",
  refused: "bad",
};

export const badge = (text, tone = "") => h(`span.badge.${tone}`, text);
export const stateBadge = (state) => badge(state ? named(state) : "No word yet", TONES[state]);
export const aliasChip = (alias) => h("span.chip.busy", `@${alias}`);
export const when = (seconds) => h("time", moment(seconds));
export const link = (text, steps, parameters) => h("a", { href: route(steps, parameters) }, text);
export const jobLink = (id) => link(h("code", id), ["jobs", id]);
export const versionLink = (model) => (model ? link(model, ["models", ...model.split("/")]) : NONE);
export const notice = (tone, title, text) => h(`p.notice.${tone}`, h("strong", title), h("span", text));

/** `trail` holds the links back up; `beside` follows the title, and `actions` go on the right. */
export function heading({ trail = [], title, beside, about, actions }) {
  document.title = `${title} · Leveret`;
  return h(
    "header.heading",
    trail.length > 0 && h("nav.trail", { "aria-label": "Trail" }, trail.map((step) => [step, " / "])),
    h("div.row.spread", h("div.row", h("h1", title), beside), h("div.row", actions)),
    about && h("p.soft", about),
  );
}

export function panel(title, content, actions) {
  const header = h("header.row.spread", h("h2", title), actions);
  return h("section.panel", { "aria-label": title }, header, content);
}

/** Each of `items` is [label, value, note]. */
export function figures(items) {
  const figure = ([label, value, note]) => h("div", h("dt", label), h("dd", value, note && h("small", note)));
  return h("dl.figures", items.filter(Boolean).map(figure));
}

/** Each of `items` is [label, value]. One without a value is left out. */
export function facts(items) {
  const known = items.filter(([, value]) => present([value]).length);
  return h("dl.facts", known.map(([label, value]) => [h("dt", label), h("dd", value)]));
}

/** Each of `columns` is [title, a function from a row to its cell, a class]. */
export function table(rows, columns, ifEmpty) {
  if (rows.length === 0) return h("p.empty", ifEmpty);
  const titles = columns.map(([title, , kind]) => h("th", { class: kind, scope: "col" }, title));
  const cells = (row) => columns.map(([, cell, kind]) => h("td", { class: kind }, cell(row)));
  return h("div.scroll", h("table", h("thead", h("tr", titles)), h("tbody", rows.map((row) => h("tr", cells(row))))));
}

export function pager(steps, query, next) {
  if (!query.cursor && !next) return null;
  const go = (text, cursor) => h("a.button", { href: route(steps, { ...query, cursor }) }, text);
  return h("div.row", query.cursor && go("First page", null), next && go("Next page", next));
}

export function progress({ steps, total_steps: total, phase, state }) {
  const doing = state === "running" && phase ? `${named(phase)} · ` : "";
  if (!total) return h("small", (state === "running" || state === "queued") && phase ? named(phase) : NONE);
  // A job that stops early is done without taking all its steps.
  const done = state === "succeeded";
  return [
    h("progress", { value: done ? total : steps, max: total, "aria-label": "Progress" }),
    h("small", `${doing}${count(steps)}${done ? "" : ` of ${count(total)}`} steps`),
  ];
}
