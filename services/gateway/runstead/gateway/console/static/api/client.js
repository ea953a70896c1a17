// Calls to the REST API.

import { watched } from "../ui/watched.js";
import { parse } from "./json.js";
import { session, signOut } from "./session.js";

const TIMEOUT_MS = 30_000;

/** Counts the changes made from this tab, so that what is on screen can be read again at once. */
export const changes = watched(0);

class ApiError extends Error {
  constructor(status, detail) {
    super(detail);
    this.transient = status === 0 || status === 429 || status >= 502;
  }
}

export function get(path, query = {}, timeoutMs = TIMEOUT_MS) {
  return send("GET", path + queryString(query), undefined, timeoutMs);
}

export function post(path, body = {}) {
  return send("POST", path, JSON.stringify(body), TIMEOUT_MS);
}

/** Every page of a reply, with its lists joined. */
export async function getAll(path, query = {}) {
  const whole = await get(path, query);
  while (whole.next_page_token) {
    const page = await get(path, { ...query, page_token: whole.next_page_token });
    for (const [name, value] of Object.entries(page)) {
      whole[name] = Array.isArray(value) ? whole[name].concat(value) : value;
    }
  }
  return whole;
}

export function queryString(query) {
  const given = Object.entries(query).filter(([, value]) => value);
  return given.length ? `?${new URLSearchParams(given)}` : "";
}

export function newIdempotencyKey() {
  const bytes = crypto.getRandomValues(new Uint8Array(8)); // randomUUID is missing on plain HTTP
  return `console-${Array.from(bytes, (byte) => byte.toString(16).padStart(2, "0")).join("")}`;
}

async function send(method, url, body, timeoutMs) {
  const { token } = session.value;
  const headers = { Authorization: `Bearer ${token}`, ...(body && { "Content-Type": "application/json" }) };
  let reply, text;
  try {
    reply = await fetch(url, { method, headers, body, signal: AbortSignal.timeout(timeoutMs) });
    text = await reply.text();
  } catch {
    throw new ApiError(0, "The server cannot be reached.");
  }
  if (reply.ok) return parse(text);
  const isProblem = reply.headers.get("Content-Type")?.includes("problem+json");
  const detail = isProblem ? JSON.parse(text).detail : `The server answered ${reply.status}.`;
  if (reply.status === 401 && session.value.token === token) signOut(detail);
  throw new ApiError(reply.status, detail);
}
