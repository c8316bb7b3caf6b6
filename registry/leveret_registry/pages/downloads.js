// Saving a version's files. Each format waits for the converter by itself, and can be given up.

import { Problem, callAs, session, stepsTo } from "./api.js";
import { h } from "./dom.js";
import { command, notice } from "./widgets.js";
import { named } from "./words.js";

const CONVERTING_MS = 10 * 60_000;

export function downloads(version, view) {
  const going = (view.downloads ??= new Map());
  const button = ({ format, party, text }, place) => {
    const key = `${version.model} ${text}`;
    const say = (news) => {
      if (news) going.set(key, news);
      else going.delete(key);
      view.changed();
    };
    async function start() {
      if (going.get(key)?.stop) return;
      const stop = new AbortController();
      const waiting = (why) => say({ stop, title: `Preparing ${text}`, why });
      waiting("A format is converted the first time that it is asked for.");
      await download(version, format, party, waiting, AbortSignal.any([stop.signal, view.signal])).then(
        () => say(null),
        (error) => say(stop.signal.aborted ? null : { title: `The download of ${text} failed`, why: error.message }),
      );
    }
    return h(place ? "button" : "button.primary", { key, onClick: start }, text);
  };
  const giveUp = (stop) => (event) => {
    event.target.closest(".body").querySelector("button").focus();
    stop.abort();
  };
  const status = ([key, { stop, title, why }]) =>
    h("div.stack.close", { key }, notice(stop ? "busy" : "bad", title, why), stop && h("div", h("button.small", { onClick: giveUp(stop) }, "Stop waiting")));

  const files = offered(version);
  const line = command(`leveret models download ${version.model} --out ${version.name}-${version.version}`);
  const about = !version.sealed
    ? "Converted files run without Leveret. If a manifest comes with one, it gives the encoding of the columns. From the terminal:"
    : files.length > 0
      ? "Each party holds one part, sealed with its own key. To fetch and open yours:"
      : `Each party's part is for that party alone, and ${session.principal} holds none.`;
  return h(
    "div.body.stack.close",
    files.length > 0 && h("div.row", files.map(button)),
    h("div.stack.close", { role: "status" }, [...going].map(status)),
    h("p.soft", about),
    files.length > 0 && line,
  );
}

/** Until a converter has announced itself, the default is the only format that is sure to come. */
function offered({ sealed, parts, formats, default_format: usual }) {
  if (!sealed) {
    return [...new Set([usual, ...formats])].map((format) => ({ format, party: session.principal, text: format === "native" ? "Native bundle" : named(format) }));
  }
  const own = parts.filter(({ party }) => session.parties.includes(party));
  return own.map(({ party }) => ({ format: "native", party, text: own.length > 1 ? `${party}'s sealed part` : "Your sealed part" }));
}

/** `waiting` is told why the file is not there yet. */
async function download(version, format, party, waiting, signal) {
  const fetchFile = (what, more) => callAs(party, [...stepsTo(version), what], { parameters: { format, ...more }, signal });
  const deadline = Date.now() + CONVERTING_MS;
  let response;
  while ((response = await fetchFile("download", { wait: 1 })).status === 202) {
    const { detail } = await response.json();
    if (Date.now() > deadline) throw new Problem(504, detail);
    waiting(detail);
  }
  await save(version, response);
  if (response.headers.has("Link")) await save(version, await fetchFile("manifest"));
}

/** The registry gives a format's file one name for all versions, on which programs rely. A browser has one folder. */
async function save({ name, version }, response) {
  const [given, stem] = [response.headers.get("Content-Disposition").match(/filename="(.*)"/)[1], `${name}-${version}.`];
  const href = URL.createObjectURL(await response.blob());
  Object.assign(document.createElement("a"), { href, download: given.startsWith(stem) ? given : stem + given }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
