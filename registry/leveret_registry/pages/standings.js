// Which versions can be compared, and the best of them. The registry finds the sets, over all of a model's versions.

import { get } from "./api.js";
import { h } from "./dom.js";
import { badge } from "./widgets.js";
import { named, score } from "./words.js";

const FRESH_MS = 15_000;

/** They are costly to find, so they are fetched again only as versions come and go, and now and then. */
export async function standingsOf(model, earlier) {
  const stamp = `${model.version_count} ${model.latest.version} ${Math.floor(Date.now() / FRESH_MS)}`;
  return earlier?.stamp === stamp ? earlier : new Standings(stamp, (await get(["models", model.name, "standings"])).sets);
}

class Standings {
  constructor(stamp, sets) {
    this.stamp = stamp;
    this.sets = sets.map((set, place) => ({ ...set, letter: place < 26 ? String.fromCharCode(65 + place) : place + 1 }));
  }

  setOf(number) {
    return this.sets.find((set) => set.versions.includes(number));
  }

  /** Of the sets that hold a contest, the one with the newest version. */
  get leading() {
    const contested = this.sets.filter((set) => set.versions.length > 1 || this.sets.length === 1);
    return contested.toSorted((a, b) => a.versions.at(-1) - b.versions.at(-1)).at(-1);
  }

  /** The version to offer for an alias, if any has earned it. */
  get suggested() {
    return this.leading?.best.at(-1);
  }

  mark(number) {
    const set = this.setOf(number);
    if (!set) return null;
    const [best, apart] = [set.versions.length > 1 && set.best.includes(number), this.sets.length > 1];
    if (best) return h("div", badge(apart ? `Best on rows ${set.letter}` : "Best", "good"));
    return apart && h("small", `on rows ${set.letter}`);
  }

  /** One version's standing, in a sentence. */
  about(number) {
    const set = this.setOf(number);
    if (!number) return null;
    if (!set) return `No validation score is known for version ${number}.`;
    if (set.versions.length === 1) return `No other version was validated on the same rows as version ${number}.`;
    const rivals = `validation ${named(set.metric)} (${score(set.best_score)}) of the ${set.versions.length} versions that were validated on the same rows`;
    return set.best.includes(number) ? `Version ${number} has the best ${rivals}.` : `Version ${set.best.at(-1)}, and not ${number}, has the best ${rivals}.`;
  }
}
