import json


def test_items_are_put_found_and_deleted(cli):
    cli("store", "put", "users.ann", "likes", '{"food": "soup"}')
    cli("store", "put", "users.bob", "likes", '{"food": "bread"}', "--ttl-seconds", 3600)
    assert json.loads(cli("store", "get", "users.ann", "likes"))["value"] == {"food": "soup"}
    assert cli("store", "namespaces", "users").split()[-2:] == ["users.ann", "users.bob"]
    table = cli("store", "search", "users", "--filter", '{"food": "bread"}')
    assert "users.bob" in table and "users.ann" not in table
    cli("store", "delete", "users.bob", "likes")
    assert [item["namespace"] for item in cli("store", "search", "--json")["items"]] == [["users", "ann"]]


def test_a_query_is_refused_where_the_project_has_no_index(invoke, project):
    assert "no `store.index`" in invoke("store", "search", "--query", "soup", code=3).output
