// What a model's owner may do, each behind a question.

import { callAs, session, stepsTo } from "./api.js";
import { ask } from "./dialog.js";
import { h } from "./dom.js";
import { field } from "./widgets.js";

const NAME = { pattern: "[A-Za-z0-9][A-Za-z0-9_.\\-]{0,99}", title: "Letters, digits, '.', '-' and '_'", autocomplete: "off", autocapitalize: "none" };

export const owns = ({ owner }) => session.parties.includes(owner);

export const whyNot = ({ name, owner }) =>
  h("p.soft", `Only ${owner}, which owns ${name}, may move its aliases, or describe, tag or delete its versions.`);

/** The change is refused unless the alias is still where `seen` has it. Then `seen` learns where it is. */
async function point(model, seen, alias, number) {
  const request = number ? { method: "PUT", body: { version: number } } : { method: "DELETE" };
  const parameters = { expected: String(seen.get(alias) ?? 0) };
  await callAs(model.owner, ["models", model.name, "aliases", alias], { ...request, parameters }).catch((error) => {
    if (error.facts?.code === "alias_moved") seen.set(alias, error.facts.version);
    throw error;
  });
  return `${model.name}@${alias} ${number ? `now points at version ${number}` : "is removed"}.`;
}

function consequence(model, seen, alias, number) {
  const [full, from] = [h("strong", `${model.name}@${alias}`), seen.get(alias)];
  if (!number) return from ? [full, ` will no longer lead to version ${from}. Whatever asks for it by that name will fail.`] : [full, " is gone already."];
  if (!from) return [full, ` will point at version ${number}.`];
  if (from === number) return [full, ` already points at version ${number}.`];
  return [full, ` will move from version ${from} to version ${number}. Servers and programs that use this alias will follow it.`];
}

/** The reader may change the `alias` and the version's `number`. `about(number)` says what is known of a version. */
export function setAlias(view, model, { alias = "", number, about = () => null }) {
  const [seen, values] = [new Map(Object.entries(model.aliases)), { alias, number }];
  const chosen = () => [values.alias, Number(values.number)];
  ask(view, {
    title: alias in model.aliases ? `Move @${alias}` : "Set an alias",
    verb: "Set alias",
    values,
    content: (bind) => [
      h(
        "div.fields",
        field("Alias", h("input", { ...bind("alias"), ...NAME, list: "aliases", required: true })),
        field("Version", h("input", { ...bind("number"), type: "number", min: 1, max: 999_999_999, required: true })),
      ),
      h("datalist", { id: "aliases" }, [...seen.keys()].map((value) => h("option", { value }))),
      h(
        "div",
        { role: "status" },
        chosen().every(Boolean) ? h("p", consequence(model, seen, ...chosen())) : h("p.soft", "An alias, such as champion, names one version until you move it."),
        h("p.soft", about(Number(values.number))),
      ),
    ],
    act: () => point(model, seen, ...chosen()),
  });
}

function confirmMove(view, model, alias, number, wording) {
  const seen = new Map(Object.entries(model.aliases));
  ask(view, { ...wording, content: () => h("p", consequence(model, seen, alias, number)), act: () => point(model, seen, alias, number) });
}

export const rollBack = (view, model, alias, number) => confirmMove(view, model, alias, number, { title: `Roll back @${alias}?`, verb: "Roll back" });

export const removeAlias = (view, model, alias) => confirmMove(view, model, alias, null, { title: `Remove @${alias}?`, verb: "Remove alias", danger: true });

/** Only what the reader has changed is sent, so that another's changes to the rest stay. */
export function describe(view, version) {
  const values = { description: version.description };
  const tags = Object.entries(version.tags).map(([name, text]) => ({ name, text }));

  function changes() {
    const wanted = new Map(tags.filter((tag) => !tag.removed).map(({ name, text }) => [name, text]));
    if (wanted.size < tags.filter((tag) => !tag.removed).length) throw new Error("Two tags have the same name. Remove one.");
    const names = [...Object.keys(version.tags), ...wanted.keys()].filter((name) => wanted.get(name) !== version.tags[name]);
    const description = values.description === version.description ? null : values.description;
    return { description, tags: Object.fromEntries(names.map((name) => [name, wanted.get(name) ?? null])) };
  }

  function content(bind, redraw) {
    const add = (event) => {
      tags.push({ name: "", text: "" });
      redraw();
      event.target.previousElementSibling.querySelector("input").focus();
    };
    const remove = (tag) => (event) => {
      event.target.form.elements.add.focus();
      tag.removed = true;
      redraw();
    };
    const line = (tag, key) =>
      !tag.removed &&
      h(
        "div.tag",
        { key },
        h("input", { ...bind("name", tag), ...NAME, "aria-label": "Tag", placeholder: "Tag", required: true }),
        h("input", { ...bind("text", tag), "aria-label": "Value", placeholder: "Value", maxLength: 500 }),
        h("button", { type: "button", "aria-label": `Remove tag ${tag.name}`, onClick: remove(tag) }, "×"),
      );
    return [
      field("Description", h("textarea", { ...bind("description"), rows: 4, maxLength: 2000 })),
      h("fieldset", h("legend", "Tags"), tags.map(line), h("button", { type: "button", name: "add", onClick: add }, "Add a tag")),
    ];
  }

  async function act() {
    await callAs(version.owner, stepsTo(version), { method: "PATCH", body: changes() });
    return `${version.model} is updated.`;
  }

  ask(view, { title: `Describe ${version.model}`, verb: "Save", values, content, act });
}

export function deleteVersion(view, version) {
  const held = version.aliases.map((alias) => `@${alias}`).join(", ");
  if (held) return ask(view, { title: `${version.model} cannot be deleted`, content: () => h("p", `It is in use as ${held}. Move or remove that first.`) });
  const lost = version.sealed ? "Every party's part is erased" : "The model and its converted files are erased";
  ask(view, {
    title: `Delete ${version.model}?`,
    verb: "Delete for good",
    danger: true,
    content: () => h("p", `${lost}, and this cannot be undone. The job that trained it stays, and so does the record of changes.`),
    act: async () => {
      await callAs(version.owner, stepsTo(version), { method: "DELETE" });
      return `${version.model} is deleted.`;
    },
  });
}
