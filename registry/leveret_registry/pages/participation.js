// Under `min_clients`: who took part in which rounds.

import { h } from "./dom.js";
import * as ui from "./widgets.js";
import { NONE, count } from "./words.js";

/** `roles` are the job's, by party. `uncounted` are the hosts whose rows the figures lack. */
export function participationPanel({ participation, uncounted }, roles) {
  if (!participation?.length) return null;
  const clients = Object.keys(roles).filter((name) => roles[name] !== "arbiter");
  const columns = [
    ["Rounds", ({ first_round: first, last_round: last }) => (first < last ? `${count(first)} to ${count(last)}` : count(first)), "lead"],
    ["Took part", (period) => period.clients.join(", "), "words"],
    ["Absent", (period) => clients.filter((name) => !period.clients.includes(name)).join(", ") || NONE, "words"],
  ];
  return ui.panel("Participation", [
    ui.table("The clients of each round", participation, columns, { cards: true }),
    uncounted?.length > 0 && h("p.body.soft", `The row count and metrics lack the rows of ${uncounted.join(", ")}.`),
  ]);
}
