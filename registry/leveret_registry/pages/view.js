// One visit to a page: what the address asks for, what is loaded, and what the reader has chosen since.
//
// A page is {load(view), draw(data, view)}. It is loaded again and again, and drawn after each change.

import { route } from "./dom.js";

export class View {
  data = null;
  problem = null;
  #kept = new Map();
  #left = new AbortController();
  #loads = 0;

  /** `changed` is called whenever there is something new to draw. */
  constructor(place, changed) {
    Object.assign(this, place, { changed });
  }

  get signal() {
    return this.#left.signal;
  }

  leave() {
    this.#left.abort();
  }

  update(choices) {
    Object.assign(this, choices);
    this.changed();
  }

  /** An answer that a later call has overtaken is dropped. What is shown stays through an outage. */
  async refresh() {
    const turn = ++this.#loads;
    const outcome = await this.page.load(this).then(
      (data) => ({ data, problem: null }),
      (problem) => ({ data: problem.status >= 500 ? this.data : null, problem }),
    );
    if (turn === this.#loads) this.update(outcome);
  }

  /** This page's address with some parameters changed. */
  link(parameters) {
    return route(this.steps, { ...this.query, ...parameters });
  }

  /** As following `link`, but with no step in the browser's history. */
  replace(parameters) {
    history.replaceState(null, "", this.link(parameters));
    this.update({ query: { ...this.query, ...parameters } });
    this.refresh();
  }

  /** For `draw`: what is too costly to poll, fetched once. It is {} until it has a `value` or a `problem`. */
  once(key, load) {
    if (!this.#kept.has(key)) {
      const settle = (outcome) => {
        this.#kept.set(key, outcome);
        this.changed();
      };
      const retry = () => {
        this.#kept.delete(key);
        this.changed();
      };
      this.#kept.set(key, {});
      load().then((value) => settle({ value }), (problem) => settle({ problem, retry }));
    }
    return this.#kept.get(key);
  }
}
