// Signing in, choosing the page from the address, and keeping it live.

import { Problem, introduce, session } from "./api.js";
import { comparison } from "./comparison.js";
import { dismiss } from "./dialog.js";
import { render } from "./dom.js";
import { jobPage } from "./job.js";
import { jobList, modelList } from "./lists.js";
import { modelPage } from "./model.js";
import { shell, signIn } from "./shell.js";
import { versionPage } from "./version.js";
import { View } from "./view.js";

const POLL_MS = 1500;

const root = document.querySelector("#app");
let current = null;

/** A version is `#/models/name/3`, or `#/models/name@alias`. */
function locate() {
  const [, path, search] = location.hash.match(/^([^?]*)\??(.*)$/s);
  const [, section, first = "", second] = path.split("/").map(decoded);
  const query = Object.fromEntries(new URLSearchParams(search));
  if (section !== "models") return { page: first ? jobPage : jobList, steps: ["jobs", first].filter(Boolean), name: first, query };
  const [name, version = second] = first.split("@");
  const page = !name ? modelList : version ? versionPage : query.compare ? comparison : modelPage;
  return { page, steps: ["models", name, version].filter(Boolean), name, version, query };
}

function decoded(step) {
  return new URLSearchParams(`step=${step.replaceAll("&", "%26")}`).get("step");
}

function navigate() {
  const token = new URLSearchParams(location.hash.slice(1)).get("token");
  if (token !== null) {
    history.replaceState(null, "", "#/jobs");
    session.token = token;
  }
  if (!session.token) return signOut("");
  const place = locate();
  if (session.principal && current?.page === place.page && String(current.steps) === String(place.steps)) {
    dismiss();
    current.update({ query: place.query });
    return current.refresh();
  }
  const arriving = current !== null;
  leave();
  const view = (current = new View({ ...place, arriving }, () => draw(view)));
  draw(view);
  scrollTo(0, 0);
  follow(view);
}

async function follow(view) {
  while (view === current) {
    if (!session.principal) await introduce().catch((problem) => view.update({ problem }));
    if (session.principal && view === current && (view.data === null || !document.hidden)) await view.refresh();
    await new Promise((resume) => setTimeout(resume, POLL_MS));
  }
}

function draw(view) {
  if (view !== current) return;
  const { problem } = view;
  if (problem?.status === 401) return signOut(problem.message);
  if (problem && !(problem instanceof Problem)) reportError(problem);
  if (!session.principal && !problem) return;
  const focused = document.activeElement;
  render(shell(view, () => signOut("")), root);
  const title = root.querySelector("h1");
  const lost = !focused.isConnected && document.activeElement === document.body;
  if (title && (view.arriving || lost)) {
    view.arriving = false;
    title.focus({ preventScroll: true });
  }
}

function leave() {
  current?.leave();
  current = null;
  dismiss();
}

function signOut(reason) {
  leave();
  session.token = null;
  document.title = "Leveret";
  const enter = (token) => {
    session.token = token;
    navigate();
  };
  render(signIn(reason, enter), root);
  root.querySelector("#token").focus();
}

addEventListener("hashchange", navigate);
navigate();
