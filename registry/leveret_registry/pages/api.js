// Calls to the server. The token lives in this tab's session storage and travels only in a header, which no
// other site can make a browser send.

import { address } from "./dom.js";
import { LOCAL } from "./place.js";
import { learnTitles } from "./words.js";

const KEY = "leveret-token";
const PATIENCE_MS = 30_000;
const OPENING_MS = 300_000;

export const session = {
  principal: null,
  /** Those that the reader speaks for. Embedded, that is every party. */
  parties: [],
  members: [],
  algorithms: {},
  get token() {
    return sessionStorage.getItem(KEY);
  },
  set token(value) {
    this.principal = null;
    if (value) sessionStorage.setItem(KEY, value);
    else sessionStorage.removeItem(KEY);
  },
};

export class Problem extends Error {
  constructor(status, message, facts = {}) {
    super(message);
    Object.assign(this, { status, facts });
  }
}

export async function introduce() {
  const { token } = session;
  const own = LOCAL ? (await local(["parties"])).parties : null;
  const [{ principal }, { algorithms }, { members }] = await Promise.all([get(["me"]), get(["algorithms"]), get(["members"])]);
  learnTitles(algorithms);
  if (token !== session.token) return;
  Object.assign(session, { principal, algorithms, parties: own ?? [principal], members: members.map((card) => card.party) });
}

export async function call(steps, { method, parameters, body, signal = AbortSignal.timeout(PATIENCE_MS) }) {
  if (!/^[!-~]+$/.test(session.token)) throw new Problem(401, "That is not a token. Copy it again, whole.");
  const headers = { Authorization: `Bearer ${session.token}`, "Content-Type": "application/json" };
  const response = await fetch(address(steps, parameters), { method, headers, signal, body: JSON.stringify(body) }).catch(() => {
    throw new Problem(503, LOCAL ? "The command `leveret ui` does not answer." : "The registry cannot be reached.");
  });
  if (response.ok) return response;
  const problem = await read(response).catch(() => ({}));
  throw new Problem(response.status, problem.detail ?? `The registry answers with status ${response.status}.`, problem);
}

/** Objects get no prototype: an alias may be called "constructor", and `h` never takes data for attributes. */
async function read(response) {
  const bare = (_, value) => (value && typeof value === "object" && !Array.isArray(value) ? Object.setPrototypeOf(value, null) : value);
  return JSON.parse(await response.text(), bare);
}

export const get = async (steps, parameters) => read(await call(["v1", ...steps], { parameters }));

/** A route of `leveret ui`. With a `body` it starts something. */
export const local = async (steps, body) =>
  read(await call(["local", ...steps], { method: body ? "POST" : "GET", body, signal: AbortSignal.timeout(OPENING_MS) }));

/** A route of the registry, as one of the reader's own parties. */
export const callAs = (party, steps, options) =>
  call([...(party === session.principal ? [] : ["local", "as", party]), "v1", ...steps], options);

export const stepsTo = ({ name, version }) => ["models", name, "versions", version];
