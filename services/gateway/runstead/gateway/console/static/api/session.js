// Who is signed in to this tab. The claims only decide what is shown: the services verify the token on every call.

import { watched } from "../ui/watched.js";

const STORED = "runstead.token";

/** `{token, subject, org, roles, issuer}`, or `{reason}` when nobody is signed in. */
export const session = watched({});

export function signIn(pasted) {
  const token = pasted.replace(/^.*#token=|^\s*Bearer\s/is, "").replace(/[\s"']/g, "");
  const claims = readClaims(token);
  if (typeof claims?.sub !== "string" || typeof claims.org_id !== "string") {
    return signOut("That is not a Runstead token. It should be a JWT with the claims sub and org_id.");
  }
  const roles = Array.isArray(claims.roles) ? claims.roles : String(claims.roles ?? "").split(/\s+/);
  sessionStorage.setItem(STORED, token);
  session.set({ token, subject: claims.sub, org: claims.org_id, roles, issuer: claims.iss });
}

export function signOut(reason) {
  sessionStorage.removeItem(STORED);
  session.set({ reason });
}

function readClaims(token) {
  if (!/^[\w-]+\.[\w-]+\.[\w-]*$/.test(token)) return null;
  try {
    const bytes = atob(token.split(".")[1].replaceAll("-", "+").replaceAll("_", "/"));
    return JSON.parse(new TextDecoder().decode(Uint8Array.from(bytes, (byte) => byte.charCodeAt(0))));
  } catch {
    return null;
  }
}

export const has = (...roles) => roles.some((role) => session.value.roles?.includes(role));
const isMine = (run) => run.created_by === session.value.subject;

export const may = {
  readRuns: () => has("user", "approver", "auditor", "admin"),
  readAgents: () => may.readRuns() || has("operator"),
  readAudit: () => has("auditor", "admin", "operator"),
  inspect: () => has("auditor", "admin"),
  startRuns: () => has("user", "admin"),
  steer: (run) => has("admin") || (has("user") && isMine(run)),
  decide: (run) => has("approver") && !isMine(run),
  replay: () => has("admin"),
};

function takeTokenFromAddress() {
  const token = new URLSearchParams(location.hash.slice(1)).get("token");
  if (!token) return false;
  history.replaceState(null, "", location.pathname + location.search);
  signIn(token);
  return true;
}

addEventListener("hashchange", takeTokenFromAddress);
if (!takeTokenFromAddress() && sessionStorage.getItem(STORED)) signIn(sessionStorage.getItem(STORED));
