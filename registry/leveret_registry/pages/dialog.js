// Asking before a change. The browser's own dialog holds the focus, and gives it back afterwards.

import { h, render } from "./dom.js";
import { notice } from "./widgets.js";

const dialog = document.querySelector("dialog");
const DONE_MS = 8000;

/** The question that is on show, as the function that draws it. */
let asking = null;

export const dismiss = () => dialog.close();

dialog.addEventListener("close", () => {
  if (dialog.open) return;
  asking = null;
  render(null, dialog);
});

/**
 * `content(bind, redraw)` draws the question, and `bind(name)` gives the attributes that tie an input to `values`.
 * `act()` makes the change and returns a sentence that says so. If it fails, the dialog stays and says why.
 */
export function ask(view, { title, verb, danger, values, content, act }) {
  let [busy, failure] = [false, null];

  const bind = (name, owner = values) => ({
    value: owner[name],
    onInput: (event) => {
      owner[name] = event.target.value;
      draw();
    },
  });

  async function submit(event) {
    event.preventDefault();
    if (busy) return;
    [busy, failure] = [true, null];
    draw();
    const done = await act().catch((error) => void (failure = error.message));
    busy = false;
    if (done && asking === draw) dismiss();
    draw();
    await view.refresh();
    // The reader may have closed the dialog before the answer came.
    if (done || !dialog.open) announce(view, done ?? `That failed. ${failure}`);
  }

  function draw() {
    if (asking !== draw || !dialog.open) return;
    const buttons = h(
      "div.row.end",
      h("button", { type: "button", onClick: dismiss }, act ? "Cancel" : "Close"),
      act && h(danger ? "button.danger" : "button.primary", { "aria-disabled": busy }, verb),
    );
    const said = h("div", { role: "alert" }, failure && notice("bad", "", failure));
    render(h("form.stack", { onSubmit: submit }, h("h2", { id: "question" }, title), content(bind, draw), said, buttons), dialog);
  }

  asking = draw;
  render(null, dialog);
  dialog.showModal();
  draw();
  dialog.querySelector("input, select, textarea, button").focus();
}

function announce(view, done) {
  view.update({ done });
  // The button that had the focus may have gone with what it changed.
  if (document.activeElement === document.body) document.querySelector("h1")?.focus({ preventScroll: true });
  setTimeout(() => view.done === done && view.update({ done: null }), DONE_MS);
}
