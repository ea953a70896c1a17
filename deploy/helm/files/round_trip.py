"""`helm test`: takes one run from its creation to its end, over REST and SSE, and reads the audit log."""

import json
import os
import sys
import time
import uuid
from typing import Any

import httpx
import jwt

PATIENCE_SECONDS = 120


def token() -> str:
    if given := os.environ.get("TOKEN"):
        return given.strip()
    if "RUNSTEAD_JWT_SECRET" not in os.environ:
        sys.exit("only your identity provider can sign a token: put one in a Secret, and set test.tokenSecret")
    claims = {
        "org_id": "helm-test",
        "sub": "helm-test",
        "roles": ["user", "auditor"],
        "iss": os.environ["RUNSTEAD_JWT_ISSUER"],
        "aud": os.environ["RUNSTEAD_JWT_AUDIENCE"],
        "exp": int(time.time()) + 5 * PATIENCE_SECONDS,
    }
    return jwt.encode(claims, os.environ["RUNSTEAD_JWT_SECRET"], "HS256")


def body(reply: httpx.Response) -> Any:
    if not reply.is_success:
        sys.exit(f"{reply.request.method} {reply.url.path}: {reply.status_code} {reply.read().decode()}")
    return reply.json()


def follow(api: httpx.Client, run_id: str) -> None:
    """The stream's keep-alive comments make sure that the deadline is looked at."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    with api.stream("GET", f"/runs/{run_id}/events") as events:
        for line in events.raise_for_status().iter_lines():
            if line.startswith("event:"):
                print(line, flush=True)
            if line == "event: run.waiting" or time.monotonic() > deadline:
                return


def main() -> None:
    # A new pod's NetworkPolicy may take a moment to let it out.
    transport = httpx.HTTPTransport(retries=6)
    headers = {"Authorization": f"Bearer {token()}"}
    with httpx.Client(base_url=os.environ["GATEWAY_URL"], headers=headers, timeout=60, transport=transport) as api:
        request = {"agent": os.environ["AGENT"], "input": json.loads(os.environ["INPUT"])}
        run_id = body(api.post("/runs", json=request, headers={"Idempotency-Key": str(uuid.uuid4())}))["run_id"]
        follow(api, run_id)
        run = body(api.get(f"/runs/{run_id}"))
        if run["status"] != "succeeded":
            api.post(f"/runs/{run_id}/cancel")
            sys.exit(f"run {run_id} is {run['status']}: {json.dumps(run.get('error'))}")
        body(api.get("/audit", params={"run_id": run_id}))
        print(f"run {run_id} succeeded")


main()
