// Starting an evaluation, a drift check or a report on rows of the reader's choice, through `leveret ui`.

import { local, session, stepsTo } from "./api.js";
import { h } from "./dom.js";
import * as ui from "./widgets.js";
import { moment } from "./words.js";

const isVertical = (version) => session.algorithms[version.algorithm].vertical;
const holders = (version) => Object.keys(version.parties).filter((party) => version.parties[party] !== "arbiter");

/** The options that name a version's rows to a command. */
export const datasetOptions = (version) => (isVertical(version) ? holders(version).map((party) => `--dataset ${party}=NAME`).join(" ") : "--dataset NAME");

/** Which rows a check was of, and when. */
export function origin({ asked: { datasets, held_out: heldOut }, at }) {
  const names = typeof datasets === "string" ? `'${datasets}'` : Object.entries(datasets).map(([party, name]) => `${party}'s '${name}'`).join(" and ");
  return `Of ${heldOut ? "the held-out rows of " : ""}${names}, on ${moment(at)}.`;
}

/**
 * With `labelled` it has the options of an evaluation. With `optional` it may be sent without any rows. With
 * `folded` it is closed until it has been used.
 */
export function checkForm(version, view, check, { kind, title, about, verb, labelled, optional, folded }) {
  const key = `${version.model} ${kind}`;
  const running = check?.state === "running";
  const listed = view.once("datasets", () => local(["datasets"]));
  const own = listed.value?.datasets ?? {};
  const parties = isVertical(version) ? holders(version) : [session.parties.includes(version.owner) ? version.owner : session.principal];

  async function submit(event) {
    event.preventDefault();
    if (running) return;
    const given = new FormData(event.target);
    const names = parties.map((party) => [party, given.get(`dataset ${party}`).trim()]).filter(([, name]) => name);
    const datasets = names.length === 0 ? null : isVertical(version) ? Object.fromEntries(names) : names[0][1];
    const against = given.get("against")?.trim();
    const wanted = { datasets, against: against ? [against] : [], segment: given.get("segment") || null, held_out: given.has("held out") };
    const refusal = await local([...stepsTo(version), "checks", kind], wanted).then(() => null, (error) => ({ key, message: error.message }));
    view.update({ refusal });
    view.refresh();
  }

  const dataset = (party) => [
    ui.field(`${party}'s dataset`, h("input", { name: `dataset ${party}`, list: `datasets-${party}`, required: !optional, autocomplete: "off", autocapitalize: "none" })),
    h("datalist", { id: `datasets-${party}` }, (Object.hasOwn(own, party) ? own[party] : []).map((value) => h("option", { value }))),
  ];
  const options = labelled && [
    ui.field("Against (optional)", h("input", { name: "against", placeholder: `${version.name}@champion`, autocapitalize: "none" })),
    ui.field("By column (optional)", h("input", { name: "segment" })),
  ];
  const heldOut = labelled && version.document?.validation_fraction > 0 && h("label.row", h("input", { type: "checkbox", name: "held out" }), "Only the rows that training held out");
  const noData = listed.value && Object.values(own).flat().length === 0;
  const failure = view.refusal?.key === key ? view.refusal.message : check?.error;
  const form = h(
    "form.body.stack.close",
    { onSubmit: submit },
    h("p.soft", about, isVertical(version) && " Scoring rows starts a job, which each party's policy must allow."),
    noData && ui.notice("warn", "", ["No dataset of yours is known here. Start ", h("code", "leveret ui"), " with ", h("code", "--data DIR"), "."]),
    h("div.fields", parties.map(dataset), options),
    heldOut,
    h("div", h("button.primary", { "aria-disabled": running }, verb)),
    h("div", { role: "status" }, running && ui.notice("busy", "At work", [check.waiting ?? "You may leave this page meanwhile.", " ", check.job && ui.link("Follow the job", ["jobs", check.job])])),
    h("div", { role: "alert" }, failure && ui.notice("bad", "That did not work", failure)),
  );
  return h("details.panel", { open: !folded || check !== null }, h("summary", title), form);
}
