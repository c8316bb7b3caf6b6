// Describing elements for Preact. A child that is not an element becomes text, so nothing that users wrote is
// ever parsed. A child that comes and goes stays in its place as `false` or `null`, and its siblings are kept.

import { h as element } from "./preact/preact.mjs";

export { render } from "./preact/preact.mjs";

/** `h("td.number", {title: "x", onClick: listener}, ...children)`; the attributes may be left out. */
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  return element(tag, { class: classes.join(" ") || null, ...attributes }, ...children);
}

export const present = (children) => children.flat(Infinity).filter((child) => child || child === 0);

/** A path and query with everything escaped. Empty parameters are left out. */
export function address(steps, parameters = {}) {
  const query = new URLSearchParams(Object.entries(parameters).filter(([, value]) => value)).toString();
  return steps.map(encodeURIComponent).join("/") + (query && `?${query}`);
}

export const route = (steps, parameters) => `#/${address(steps, parameters)}`;
