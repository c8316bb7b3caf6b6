// What stands around every page, and in its place when there is none.

import { session } from "./api.js";
import { h, route } from "./dom.js";
import { LOCAL } from "./place.js";
import * as ui from "./widgets.js";
import { moment, named } from "./words.js";

const mark = () => [h("img", { src: "pages/mark.svg", alt: "" }), "Leveret"];

export function signIn(refusal, enter) {
  const submit = (event) => {
    event.preventDefault();
    const token = event.target.elements.token.value.trim();
    event.target.reset();
    enter(token);
  };
  const how = LOCAL
    ? ["Open the link that ", h("code", "leveret ui"), " printed, or paste the token at its end."]
    : ["Paste the ", h("code", "registry_token"), " from your site file."];
  const form = h(
    "form",
    { onSubmit: submit },
    h("div.brand", mark()),
    h("h1", "Sign in"),
    h("p.soft", how, " It is kept in this tab until you close it."),
    ui.field("Token", h("input", { id: "token", type: "password", autocomplete: "off", required: true })),
    h("p.refusal", { role: "alert" }, refusal),
    h("button.primary", "Sign in"),
  );
  return h("main", { id: "sign-in" }, form);
}

export function shell(view, signOut) {
  const section = (name) => h("a", { href: route([name]), "aria-current": view.steps[0] === name }, named(name));
  const others = session.parties.filter((party) => party !== session.principal);
  const outage = view.problem?.status >= 500;
  return h(
    "div",
    { id: "signed-in" },
    h(
      "header.sidebar",
      h("a.brand", { href: route(["jobs"]) }, mark()),
      h("nav", { "aria-label": "Sections" }, ["jobs", "models"].map(section)),
      h(
        "div.account",
        h("p", "Signed in as ", h("strong", { id: "principal" }, session.principal), others.length > 0 && h("small", "Acting for every party")),
        h("button", { onClick: signOut }, "Sign out"),
      ),
    ),
    h(
      "main",
      h("div", { id: "outage", role: "status" }, outage && ui.notice("warn", "", `${view.problem.message} Trying again.`)),
      h("div.stack", { key: String(view.steps) }, view.data ? drawn(view) : view.problem && !outage && nothing(view)),
      h("div", { id: "done", role: "status" }, view.done && h("p", view.done)),
    ),
  );
}

/** Parties write much of what is drawn. If it is not as expected, the page says so and stays live. */
function drawn(view) {
  try {
    return view.page.draw(view.data, view);
  } catch (error) {
    reportError(error);
    return nothing({ ...view, problem: { message: `This page cannot be drawn: ${error.message}` } });
  }
}

function nothing({ problem, steps: [section, name], version }) {
  const { deleted } = problem.facts ?? {};
  const trail = [ui.link(named(section), [section]), (version || deleted) && ui.link(name, [section, name])].filter(Boolean);
  if (!deleted) return [ui.heading({ trail, title: "Nothing to show" }), ui.notice("warn", "", problem.message)];
  if (!version) return [ui.heading({ trail, title: "A version was deleted" }), ui.notice("warn", "", problem.message)];
  const how = deleted.by ? `${deleted.by} deleted it on ${moment(deleted.at)}.` : "Its owner deleted it.";
  return [
    ui.heading({ trail, title: `${name}/${version}`, beside: ui.badge("Deleted") }),
    ui.notice("warn", "This version was deleted", `${how} Its files are erased, and its number is never used again.`),
    h("div.row", ui.button("The job that trained it", ["jobs", deleted.job]), ui.button(`Other versions of ${name}`, ["models", name])),
  ];
}
