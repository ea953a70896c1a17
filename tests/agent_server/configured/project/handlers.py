"""A key is a user's name. Some names ask for special treatment."""

import json

from langgraph_sdk import Auth

auth = Auth()


@auth.authenticate
async def authenticate(headers, authorization):
    key = headers.get(b"x-api-key", b"").decode() or (authorization or "").removeprefix("Bearer ")
    if key == "crash":
        raise RuntimeError("the password is hunter2")
    if not key.startswith("user-"):
        raise Auth.exceptions.HTTPException(401, "who are you?", {"WWW-Authenticate": "Basic"})
    permissions = ["admin", "approver", *(["runstead:approver"] if "approver" in key else [])]
    return {"identity": key, "permissions": permissions, "team": "red", "org_id": "other", "roles": ["admin"]}


@auth.on.threads
async def own_threads(ctx, value):
    if "banned" in ctx.user.identity:
        return False
    if "echo-" + ctx.action in ctx.user.identity.split("+"):
        raise Auth.exceptions.HTTPException(418, json.dumps(value, default=str))
    if "stern" in ctx.user.identity and ctx.action == "create_run":
        value["kwargs"]["config"]["configurable"]["tone"] = "stern"
        value["multitask_strategy"] = "reject"
    if ctx.action == "create":
        value["metadata"]["made_by"] = "handler"
    value.setdefault("metadata", {})["owner"] = ctx.user.identity
    return {"owner": {"$eq": ctx.user.identity}}


@auth.on.threads.delete
async def keep_threads(ctx, value):
    if "tidy" in ctx.user.identity:
        return {"scrap": True}
    raise Auth.exceptions.HTTPException(409, f"thread {value['thread_id'].hex} is on hold")


@auth.on.assistants
async def shared_assistants(ctx, value):
    if "odd" in ctx.user.identity:
        return {"readers": {"$ne": "nobody"}}
    if ctx.action == "create":
        value["metadata"].setdefault("readers", []).append(ctx.user.identity)
    return {"readers": {"$contains": ctx.user.identity}}


@auth.on.store(actions=["put", "get", "search", "delete"])
async def own_items(ctx, value):
    assert value["namespace"] != ("locked",), "that is locked"
    value["namespace"] = (ctx.user.identity, *value["namespace"])
