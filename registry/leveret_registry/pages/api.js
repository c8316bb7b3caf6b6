// Calls to the registry. The token lives in this tab's session storage and travels only in a header.

import { address, h } from "./dom.js";

const KEY = "leveret-token";
const PATIENCE_MS = 30_000;

export const session = {
  principal: null,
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
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

async function call(steps, parameters, signal) {
  if (!/^[!-~]+$/.test(session.token)) throw new Problem(401, "That is not a token. Copy it again, whole.");
  const headers = { Authorization: `Bearer ${session.token}` };
  const response = await fetch(`v1/${address(steps, parameters)}`, { headers, signal }).catch(() => {
    throw new Problem(503, "The registry cannot be reached.");
  });
  if (response.ok) return response;
  const problem = await response.json().catch(() => ({}));
  throw new Problem(response.status, problem.detail ?? `The registry answers with status ${response.status}.`);
}

export async function get(steps, parameters) {
  return (await call(steps, parameters, AbortSignal.timeout(PATIENCE_MS))).json();
}

/** Save a version's file, and its manifest if it has one. `waiting` is told why the file is not there yet. */
export async function download(version, format, waiting) {
  const steps = ["models", version.name, "versions", version.version];
  const deadline = Date.now() + 10 * 60_000;
  let response;
  while ((response = await call([...steps, "download"], { format, wait: 5 })).status === 202) {
    const { detail } = await response.json();
    if (Date.now() > deadline) throw new Problem(504, detail);
    waiting(detail);
    await new Promise((resume) => setTimeout(resume, 1000 * response.headers.get("Retry-After")));
  }
  await save(response);
  if (response.headers.has("Link")) await save(await call([...steps, "manifest"], { format }));
}

async function save(response) {
  const filename = response.headers.get("Content-Disposition").match(/filename="(.*)"/)[1];
  const href = URL.createObjectURL(await response.blob());
  h("a", { href, download: filename }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
