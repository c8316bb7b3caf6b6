// One job.

import { get, local } from "./api.js";
import { chart } from "./chart.js";
import { h } from "./dom.js";
import { driftTable } from "./drift.js";
import { participationPanel } from "./participation.js";
import { LOCAL } from "./place.js";
import { verdictPanel, noiseNotice } from "./privacy.js";
import { profileOf } from "./profile.js";
import { SPLITS, headline, metricNames, metricsTable } from "./scores.js";
import * as ui from "./widgets.js";
import { NONE, bytes, count, duration, moment, named, score } from "./words.js";

const TABS = new Map([["evaluate", "evaluation"], ["drift", "drift"]]);

export const jobPage = {
  /** While the state and the attempt stay, only the end of the history is fetched. */
  async load({ name, data: earlier }) {
    const known = earlier?.history.slice(0, -1) ?? []; // The last entry may yet gain its scores.
    const job = await get(["jobs", name], { history_from: known.length });
    if (known.length === 0) return job;
    const goesOn = job.state === earlier.state && job.attempts === earlier.attempts && job.history.length > 0;
    return goesOn ? { ...job, history: [...known, ...job.history] } : get(["jobs", name]);
  },

  draw(job, view) {
    const { label, value } = headline(job.metrics);
    const [trains, succeeded] = [job.kind === "train", job.state === "succeeded"];
    const curves = trains && (job.history.length > 0 || job.state === "running");
    // A party writes its notes as it ends.
    const states = Object.values(job.parties).map((party) => party.state);
    const own = () => view.once(`own ${states}`, () => local(["jobs", job.job]));
    return [
      ui.heading({
        trail: [ui.link("Jobs", ["jobs"])],
        title: job.name ?? job.job,
        beside: ui.stateBadge(job.state),
        about: [`${kindOf(job)} · submitted ${moment(job.created_at)} by ${job.submitter ?? job.lead} · `, h("code", job.job)],
        actions: [modelButton("Uses", job.parent), modelButton("Model", job.model)],
      }),
      notices(job),
      ui.figures([
        trains && (value === NONE ? ["Loss", score(job.loss)] : [label, value]),
        ["Rows", count(job.rows)],
        trains && ["Steps", count(job.steps)],
        trains && ["Training time", duration(job.train_seconds)],
        ["Traffic", bytes(job.bytes_sent)],
        ["Attempts", count(job.attempts)],
      ]),
      succeeded && job.kind === "profile" && profileOf(job, LOCAL && own()),
      succeeded && TABS.has(job.kind) && whereItWent(job),
      succeeded && job.kind === "drift" && LOCAL && ownDrift(own().value?.notes ?? {}),
      curves && h("div.columns", !job.differential_privacy && ui.panel("Loss", lossChart([lossCurve(job, "Training")])), metricCurves(job, view)),
      verdictPanel(job),
      ui.panel("Parties", partyTable(job)),
      participationPanel(job, Object.fromEntries(Object.entries(job.parties).map(([name, { role }]) => [name, role]))),
      Object.keys(job.metrics).length > 0 && ui.panel("Metrics", metricsTable(job.metrics, job.baseline)),
    ];
  },
};

export const lossCurve = (job, label) => ({ label, points: job.history.map((entry) => [entry.epoch, entry.loss]) });
export const lossChart = (series) => byEpoch("Loss", series);
export const kindOf = (job) => (job.kind === "train" ? named(job.algorithm) : `${named(job.kind)} · ${named(job.algorithm)}`);

const byEpoch = (title, series) => chart(title, series, { across: "Epoch", whole: true, empty: "No epoch has been reported." });
const modelButton = (text, model) => model && ui.button(`${text} ${model}`, ui.versionSteps(model));
const estimate = (cost) => `${count(cost.steps)} steps in about ${duration(cost.seconds)}, with ${bytes(cost.bytes)} of traffic.`;

function notices(job) {
  const problems = Object.values(job.parties).flatMap((party) => party.problems);
  const others = problems.filter((problem) => !job.error?.message.includes(problem.message));
  const failure = ({ party, code, message }) => ui.notice("bad", party ? `${named(code)}, at ${party}` : named(code), message);
  return [
    job.error && failure(job.error),
    others.map(failure),
    job.estimate && ui.notice("busy", "Estimate for training", estimate(job.estimate)),
    job.waiting && ui.notice("busy", "Waiting", job.waiting),
    job.absent?.length > 0 && ui.notice("warn", "Absent", `The job ${job.model || job.error ? "ended" : "goes on"} without ${job.absent.join(", ")}.`),
    ui.warnings(job.warnings),
    noiseNotice(job),
  ];
}

function whereItWent(job) {
  const tab = TABS.get(job.kind);
  const again = job.parent && ui.link(`Go to the ${tab} of ${job.parent}`, ui.versionSteps(job.parent), { tab });
  return ui.notice("busy", "", [`The result was sealed for ${job.submitter ?? job.lead}, and is erased from the registry once fetched. `, again]);
}

/** A host keeps the exact indices of its own columns. */
function ownDrift(notes) {
  const hosts = Object.entries(notes).filter(([, noted]) => noted.drift);
  return hosts.map(([party, { drift }]) => ui.panel(`Drift of ${party}'s columns`, driftTable(drift.map((column) => [column.column, column]))));
}

function metricCurves(job, view) {
  const names = metricNames(job.history.flatMap((entry) => SPLITS.map((split) => entry[split])));
  if (names.length === 0 || job.history.filter((entry) => SPLITS.some((split) => entry[split])).length < 2) return null;
  const shown = names.includes(view.query.metric) ? view.query.metric : names[0];
  const choose = (event) => view.replace({ metric: event.target.value });
  const options = names.map((name) => h("option", { key: name, value: name }, named(name)));
  const series = SPLITS.map((split) => ({
    label: named(split),
    points: job.history.map((entry) => [entry.epoch, entry[split]?.[shown]]),
  }));
  return ui.panel("Scores", byEpoch(named(shown), series), h("select", { "aria-label": "Metric", value: shown, onChange: choose }, options));
}

function partyTable(job) {
  const parties = Object.entries(job.parties).map(([name, party]) => ({ name, ...party }));
  const columns = [
    ["Party", (party) => [h("strong", party.name), h("small", named(party.role))], "lead"],
    ["State", (party) => ui.stateBadge(party.state)],
    ["Progress", ui.progress],
    ["Datasets", (party) => Object.keys(party.datasets).join(", ") || NONE, "words"],
    ["Sent", (party) => bytes(party.bytes_sent), "number"],
  ];
  return ui.table("Each party's progress", parties, columns, { key: (party) => party.name, cards: true });
}
