// Some versions of a model, side by side.

import { get } from "./api.js";
import { h } from "./dom.js";
import { lossChart, lossCurve } from "./job.js";
import { verdictBadge } from "./privacy.js";
import { bestOf, metricNames } from "./scores.js";
import { standingsOf } from "./standings.js";
import * as ui from "./widgets.js";
import { NONE, bytes, count, duration, named, score } from "./words.js";

export const MOST_COMPARED = 6;

export const comparison = {
  async load({ name, query, data: earlier }) {
    const withRun = async (number) => {
      const version = await get(["models", name, "versions", number]);
      return { ...version, run: earlier?.versions.find((each) => each.job === version.job)?.run ?? (await get(["jobs", version.job])) };
    };
    const versions = await Promise.all(query.compare.split(",", MOST_COMPARED).map(withRun));
    return { versions, standings: await standingsOf(await get(["models", name]), earlier?.standings) };
  },

  draw({ versions, standings }, { name }) {
    const side = (title, first, rows, empty) => {
      const columns = versions.map((each) => [ui.versionLink(each.model, `Version ${each.version}`), ([, cell]) => cell(each), "value"]);
      return ui.panel(title, ui.table(`${title}, by version`, rows, [[first, ([label]) => label, "words"], ...columns], { empty }));
    };
    const topics = [...new Set(versions.flatMap((each) => each.verdicts.map((one) => one.topic)))];
    const overview = [
      ["Aliases", (each) => each.aliases.map((alias) => `@${alias}`).join(", ") || NONE],
      ["Rows", (each) => count(each.rows)],
      ["Training time", (each) => duration(each.run.train_seconds)],
      ["Traffic", (each) => bytes(each.run.bytes_sent)],
      ...topics.map((topic) => [topic, (each) => verdictBadge(each.verdicts.find((one) => one.topic === topic))]),
    ];
    const [first, ...rest] = versions.map((each) => standings.setOf(each.version));
    const alike = first && rest.every((set) => set === first);
    const apart = ["They were not all validated on the same rows, labels and metric, so no score is marked as best. ", h("code", "leveret evaluate --against"), " tests them on rows of your choice."];
    return [
      ui.heading({ trail: ui.trailTo(name), title: "Comparison", about: alike && "These versions were validated on the same rows. A small difference may still be chance." }),
      !alike && ui.notice("warn", "These scores cannot be compared", apart),
      h(
        "div.columns",
        side("Validation", "Metric", metricRows(versions, "validate", alike), "None of them was validated."),
        side("Training", "Metric", metricRows(versions, "train", false), "No metrics have been reported."),
      ),
      side("Settings that differ", "Setting", differingSettings(versions), "The job files are the same."),
      h("div.columns", side("Overview", "Fact", overview), ui.panel("Loss", lossChart(versions.map((each) => lossCurve(each.run, `Version ${each.version}`))))),
    ];
  },
};

function metricRows(versions, split, ranked) {
  return metricNames(versions.map((each) => each.metrics[split])).map((metric) => {
    const of = (each) => each.metrics[split]?.[metric];
    const values = versions.map(of).filter(Number.isFinite);
    const best = ranked && new Set(values).size > 1 ? bestOf(metric, values) : NaN;
    return [named(metric), (each) => (of(each) === best ? h("strong.best", score(best)) : score(of(each)))];
  });
}

function differingSettings(versions) {
  const leaves = (value, path) =>
    value && typeof value === "object"
      ? Object.entries(value).flatMap(([key, inner]) => leaves(inner, [...path, key]))
      : [[path.join("."), String(value)]];
  const settings = new Map(versions.map((each) => [each, new Map(leaves(each.document ?? {}, []))]));
  const all = [...settings.values()];
  return [...new Set(all.flatMap((each) => [...each.keys()]))]
    .filter((path) => new Set(all.map((each) => each.get(path))).size > 1)
    .map((path) => [h("code", path), (each) => settings.get(each).get(path) ?? NONE]);
}
