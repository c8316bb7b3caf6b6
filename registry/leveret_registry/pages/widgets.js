// The pieces that several pages use.

import { h, present, route } from "./dom.js";
import { NONE, count, day, hour, named } from "./words.js";

const TONES = {
  running: "busy",
  awaiting_approval: "warn",
  absent: "warn",
  silent: "warn",
  succeeded: "good",
  failed: "bad",
  refused: "bad",
};

export const badge = (text, tone = "") => h(`span.badge.${tone}`, text);
export const stateBadge = (state) => badge(state ? named(state) : "No word yet", TONES[state]);
export const aliasChip = (alias) => h("span.chip.busy", { key: alias }, `@${alias}`);
export const tagChips = (tags) => Object.entries(tags).map(([key, value]) => h("span.chip", { key }, value ? `${key}: ${value}` : key));
export const chips = (...all) => (present(all).length ? h("div.row", all) : NONE);
export const when = (seconds) => h("time", h("span", day(seconds), ","), " ", h("span", hour(seconds)));
export const link = (text, steps, parameters) => h("a", { href: route(steps, parameters) }, text);
export const button = (text, steps, parameters) => h("a.button", { href: route(steps, parameters) }, text);
export const jobLink = (id) => link(h("code", id), ["jobs", id]);
export const versionSteps = (model) => ["models", ...model.split("/")];
export const versionLink = (model, text = model) => (model ? link(text, versionSteps(model)) : NONE);
export const trailTo = (name) => [link("Models", ["models"]), link(name, ["models", name])];
export const notice = (tone, title, text) => h(`p.notice.${tone}`, h("strong", title), h("span", text));
export const warnings = (texts) => texts.length > 0 && notice("warn", "Take note", texts.join("\n"));
export const command = (text) => h("code.command", text);
export const field = (label, input) => h("label.field", h("span", label), input);

/** `trail` holds the links back up; `beside` follows the title, and `actions` go on the right. */
export function heading({ trail = [], title, beside, about, actions }) {
  document.title = `${title} · Leveret`;
  return h(
    "header.heading",
    trail.length > 0 && h("nav.trail", { "aria-label": "Trail" }, trail.map((step) => [step, " / "])),
    h("div.row.spread", h("div.row", h("h1", { tabIndex: -1 }, title), beside), h("div.row", actions)),
    about && h("p.soft", about),
  );
}

export function panel(title, content, actions) {
  const header = h("header.row.spread", h("h2", title), actions);
  return h("section.panel", { key: title, "aria-label": title }, header, content);
}

/** Each of `items` is [label, value, note]. One without a value is left out. */
export function figures(items) {
  const figure = ([label, value, note]) => h("div", { key: label }, h("dt", label), h("dd", value, note && h("small", note)));
  return h("dl.figures", items.filter((item) => item && item[1] !== NONE).map(figure));
}

/** Each of `items` is [label, value]. One without a value is left out. */
export function facts(items) {
  const known = items.filter(([, value]) => present([value]).length);
  return h("dl.facts", known.map(([label, value]) => h("div", { key: label }, h("dt", label), h("dd", value))));
}

/**
 * Each of `columns` is [title, a function from a row to its cell, a class], or else is left out.
 * `key` names a row, so that it keeps its elements as others come and go. With `cards`, a narrow table wraps.
 */
export function table(label, rows, columns, { key = (_, place) => place, empty, cards } = {}) {
  if (rows.length === 0) return h("p.empty", empty);
  const shown = columns.filter(Boolean);
  const titles = shown.map(([title, , kind]) => h("th", { class: kind, scope: "col" }, title));
  const cell = (content, title, kind) => h("td", { class: kind, "data-title": cards && title, "data-none": content === NONE || null }, content);
  const line = (row, place) => h("tr", { key: key(row, place) }, shown.map(([title, of, kind]) => cell(of(row, place), title, kind)));
  const scrolling = { role: "group", "aria-label": label, tabIndex: 0 };
  return h(cards ? "div.scroll.cards" : "div.scroll", scrolling, h("table", h("thead", h("tr", titles)), h("tbody", rows.map(line))));
}

/** It follows its table. The cursor is kept in the address, as `parameter`. */
export function pager(view, next, parameter = "cursor") {
  if (!view.query[parameter] && !next) return null;
  const toTop = (event) => {
    const rows = event.target.parentNode.parentNode.querySelector(".scroll");
    rows?.focus({ preventScroll: true });
    rows?.scrollIntoView();
  };
  const go = (text, cursor) => h("a.button", { href: view.link({ [parameter]: cursor }), onClick: toTop }, text);
  return h("div.row.pager", view.query[parameter] && go("Newest", null), next && go("Older", next));
}

/** What `view.once` gave, once it is there. */
export function loaded({ value, problem, retry }, draw) {
  if (problem) return [notice("warn", "This cannot be shown", problem.message), h("div", h("button", { onClick: retry }, "Try again"))];
  return value === undefined ? h("p.empty", { role: "status" }, "Opening…") : draw(value);
}

/** In place of what only `leveret ui` can show. `line` is the command that prints it. */
export function elsewhere(title, why, line) {
  const ways = [h("p", why), h("p", "To see it in these pages, run them with your site's keys:"), command("leveret ui --site site.yaml --local")];
  return panel(title, h("div.body.stack.close", ways, h("p", "Or from the terminal:"), command(`${line} --site site.yaml`)));
}

export function progress({ steps, total_steps: total, phase, state }) {
  const doing = state === "running" && phase ? `${named(phase)} · ` : "";
  if (!total) return (state === "running" || state === "queued") && phase ? h("small", named(phase)) : NONE;
  // A job that stops early is done without taking all its steps.
  const done = state === "succeeded";
  return [
    h("progress", { value: done ? total : steps, max: total, "aria-label": "Progress" }),
    h("small", `${doing}${count(steps)}${done ? "" : ` of ${count(total)}`} ${(done ? steps : total) === 1 ? "step" : "steps"}`),
  ];
}
