// The model report. It is a document of its own, so it is shown in a frame, where no script runs.

import { checkForm, origin } from "./checks.js";
import { h } from "./dom.js";
import { LOCAL } from "./place.js";
import * as ui from "./widgets.js";
import { moment } from "./words.js";

const PURPOSE = "The report is the one document that a validator asks for: lineage, data, evaluation, what drives the score, and what each party learned.";

export function reportTab(version, view, check) {
  const filename = `${version.name}-${version.version}.report.html`;
  if (!LOCAL) return ui.elsewhere("Report", `${PURPOSE} It is made on your own machine.`, `leveret models report ${version.model} --out ${filename}`);
  const about = `${PURPOSE} Leave the fields empty for the evaluation that training kept.`;
  return [
    checkForm(version, view, check, { kind: "report", title: "Make a report", verb: "Make the report", about, labelled: true, optional: true }),
    check?.result && shown(check, filename),
  ];
}

function shown(check, filename) {
  const href = check.result.address;
  const actions = h(
    "div.row",
    h("small", check.asked.datasets ? origin(check) : `Made on ${moment(check.at)}.`),
    h("a.button", { href, target: "_blank" }, "Open to print"),
    h("a.button", { href, download: filename }, "Save"),
  );
  return ui.panel("Report", h("iframe", { key: href, src: href, title: "The model report" }), actions);
}
