"""`runstead store`."""

import json
from typing import Annotated

import typer

from runstead._remote.exits import Exit, Failure
from runstead._remote.options import AsJson, json_option
from runstead._remote.server import Server, calls_api
from runstead._remote.tables import print_table
from runstead._remote.text import print_json

app = typer.Typer(help="Read and change what graphs keep in the org's store. For an admin.", no_args_is_help=True)

Namespace = Annotated[str, typer.Argument(help="Its labels with periods between, such as users.ann.")]
Prefix = Annotated[str, typer.Argument(help="The first labels of the namespaces, with periods between.")]
Limit = Annotated[int, typer.Option(min=1, max=1000)]
Offset = Annotated[int, typer.Option(min=0)]

_SHOWN_CHARS = 200


@app.command()
@calls_api
def put(
    server: Server,
    namespace: Namespace,
    key: str,
    value: Annotated[str, typer.Argument(help="A JSON object.")],
    ttl_seconds: Annotated[float | None, typer.Option(help="0: for ever. By default as the project says.")] = None,
) -> None:
    """Create or replace an item."""
    item = {"namespace": _labels(namespace), "key": key, "value": json_option("the value", value)}
    server.api().send("PUT", "/store/items", content=json.dumps({**item, "ttl_seconds": ttl_seconds}))


@app.command()
@calls_api
def get(server: Server, namespace: Namespace, key: str) -> None:
    """Print an item as JSON. Its time to live does not start again."""
    item = server.api().get("/store/items", namespace=_labels(namespace), key=key, refresh_ttl=False)["item"]
    if item is None:
        raise Failure(Exit.REFUSED, "there is no such item")
    print_json(item)


@app.command()
@calls_api
def delete(server: Server, namespace: Namespace, key: str) -> None:
    """Delete an item, if it exists."""
    server.api().send("DELETE", "/store/items", params={"namespace": _labels(namespace), "key": key})


@app.command()
@calls_api
def search(
    server: Server,
    prefix: Prefix = "",
    query: Annotated[str | None, typer.Option(help="Rank the items by their meaning's nearness to this.")] = None,
    filter: Annotated[str, typer.Option(help="A JSON object of the values that items must have.")] = "{}",
    limit: Limit = 20,
    offset: Offset = 0,
    as_json: AsJson = False,
) -> None:
    """List items, the last changed first."""
    criteria = {"prefix": _labels(prefix), "query": query, "filter": json_option("--filter", filter)}
    page = server.api().post("/store/search", **criteria, limit=limit, offset=offset, refresh_ttl=False)
    if as_json:
        print_json(page)
        return
    rows = [
        [
            ".".join(item["namespace"]),
            item["key"],
            None if item["score"] is None else f"{item['score']:.3f}",
            json.dumps(item["value"], ensure_ascii=False)[:_SHOWN_CHARS],
        ]
        for item in page["items"]
    ]
    print_table(["Namespace", "Key", "Score", "Value"], rows, empty="No items.", numbers=["Score"])


@app.command()
@calls_api
def namespaces(server: Server, prefix: Prefix = "", limit: Limit = 100, offset: Offset = 0) -> None:
    """List the namespaces that hold items."""
    found = server.api().get("/store/namespaces", prefix=_labels(prefix), limit=limit, offset=offset)["namespaces"]
    print_table(["Namespace"], [[".".join(one["labels"])] for one in found], empty="No namespaces.")


def _labels(namespace: str) -> list[str]:
    return namespace.split(".") if namespace else []
