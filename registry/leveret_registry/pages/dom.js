// Building elements. A child that is not an element becomes text, so nothing that users wrote is ever parsed.

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name, value);
    else if (value != null && value !== false) element.setAttribute(name, value);
  }
  element.append(...present(children));
  return element;
}

export const present = (children) => children.flat(Infinity).filter((child) => child || child === 0);

/** `h("td.number", {title: "x", click: listener}, ...children)`; the attributes may be left out. */
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  return fill(document.createElement(tag), { class: classes.join(" ") || null, ...attributes }, children);
}

export function svg(tag, attributes, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/** A path and query with everything escaped. Empty parameters are left out. */
export function address(steps, parameters = {}) {
  const query = new URLSearchParams(Object.entries(parameters).filter(([, value]) => value)).toString();
  return steps.map(encodeURIComponent).join("/") + (query && `?${query}`);
}

export const route = (steps, parameters) => `#/${address(steps, parameters)}`;
