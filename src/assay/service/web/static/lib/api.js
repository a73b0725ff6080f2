// Requests to the server's API.

import { ROOT } from "./addresses.js";
import { storedKey } from "./key.js";

// Read once, so that nothing that one user began is ever sent with the key of the next.
const KEY = storedKey();
const RETRY_DELAYS_MS = [500, 1500];
const ACKNOWLEDGED_WITHIN_MS = 30_000;

/** The server has answered, and has not done what was asked. */
export class Refusal extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/** The request, or the answer to it, was lost. So it is not known whether the server acted. */
export class NoAnswer extends Error {}

/** Sends `unauthorized`, with the server's message as its `detail`, when the key is missing or revoked. */
export const apiEvents = new EventTarget();

export const isTransient = (error) =>
  error instanceof NoAnswer || error.status === 429 || error.status >= 500;

export const delay = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));

/** Resolves to what `read` makes of the response. */
export async function request(path, { body, headers, read = (answer) => answer.text(), ...options } = {}) {
  const sent = {
    "Content-Type": "application/json",
    ...(KEY && { Authorization: `Bearer ${KEY}` }),
    ...headers,
  };
  try {
    const answer = await fetch(`${ROOT}v1/${path}`, {
      ...options,
      headers: sent,
      body: JSON.stringify(body),
    });
    if (answer.status >= 400) throw await failureOf(answer);
    return await read(answer);
  } catch (error) {
    // A TypeError is all that fetch says about a network.
    const isLost = error instanceof TypeError || error.name === "TimeoutError";
    throw isLost ? new NoAnswer("The server does not answer.", { cause: error }) : error;
  }
}

async function failureOf(answer) {
  const { error } = await answer.json().catch(() => ({}));
  const message = error ?? `The server answers with ${answer.status}.`;
  if (answer.status === 401) apiEvents.dispatchEvent(new CustomEvent("unauthorized", { detail: message }));
  const isFromProxy = !error && answer.status >= 500;
  return isFromProxy ? new NoAnswer(message) : new Refusal(answer.status, message);
}

const json = (answer) => answer.json();

export const get = (path, signal) => request(path, { signal, read: json });

/** Resolves to null if there is no such thing, or if it is someone else's. */
export const find = (path, signal) =>
  get(path, signal).catch((error) => (error.status === 404 ? null : Promise.reject(error)));

// A change is never aborted: leaving its page must not leave it half sent.
export const post = (path, body) => request(path, { method: "POST", body, read: json });

export const put = (path, body) => request(path, { method: "PUT", body, read: json });

export const patch = (path, body) => request(path, { method: "PATCH", body, read: json });

export const remove = (path) => request(path, { method: "DELETE" });

/** Tries again while there is no answer. Under one `idempotencyKey`, the server enters it only once. */
export async function submit(problem, candidate, idempotencyKey) {
  const body = { problem, candidates: [candidate] };
  const options = { method: "POST", body, headers: { "Idempotency-Key": idempotencyKey }, read: json };
  for (const wait of [...RETRY_DELAYS_MS, null]) {
    try {
      const signal = AbortSignal.timeout(ACKNOWLEDGED_WITHIN_MS);
      return (await request("submissions", { ...options, signal })).submissions[0];
    } catch (error) {
      if (!(error instanceof NoAnswer && wait)) throw error;
      await delay(wait);
    }
  }
}
