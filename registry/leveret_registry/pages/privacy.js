// A privacy statement, as its algorithm declares it. No verdict is reached here.

import { h } from "./dom.js";
import { badge, facts, notice, panel } from "./widgets.js";
import { NONE, count, score } from "./words.js";

const LEVELS = ["good", "warn", "bad"];

export const verdictBadge = (verdict) => (verdict ? badge(verdict.headline, verdict.level) : NONE);

/** The weakest of a version's verdicts, with what it is about. */
export function weakest({ verdicts }) {
  const verdict = verdicts.toSorted((a, b) => LEVELS.indexOf(b.level) - LEVELS.indexOf(a.level))[0];
  return [verdictBadge(verdict), h("small", verdict.topic)];
}

const judged = (verdict) => h("div.verdict", h("div.row", h("h3", verdict.topic), verdictBadge(verdict)), h("p", verdict.reason));

/** The verdicts on a job, and what its decoys did to its figures. */
export function verdictPanel({ verdicts, feature_leak_r2: leaks, decoy_rate: rate, calibration: fitted }) {
  if (!verdicts) return null;
  const hosts = Object.entries(leaks ?? {});
  const known = facts([
    ["R² by host", hosts.length > 1 && hosts.map(([host, r2]) => h("div", `${host}: `, h("strong", score(r2))))],
    ["Decoy cells", rate > 0 && "Training metrics and curves are those of decoy cells, and understate the model."],
    ["Calibration", fitted && `Margins are stretched by ${score(fitted.slope)}, as fitted on the true cells of ${count(fitted.rows)} rows.`],
  ]);
  return panel("Privacy", h("div.body.stack", verdicts.map(judged), known));
}

export function noiseNotice({ differential_privacy: spent }) {
  if (!spent) return null;
  return notice("busy", "Differential privacy", `ε = ${spent.epsilon} of ${spent.promised_epsilon} is spent. The row count and the metrics have noise, and the loss is not released.`);
}

const listed = (title, texts) => h("div", h("h3", title), h("ul.points", texts.map((text) => h("li", text))));

export function privacyCard({ statement, privacy: { differential_privacy: spent } }) {
  const learned = statement.learned.map((group) => listed(group.title, group.facts));
  const outside = spent && listed("What differential privacy does not cover", spent.outside);
  return panel("Privacy", h("div.body.stack", statement.verdicts.map(judged), outside, learned, h("small", statement.trust)));
}
