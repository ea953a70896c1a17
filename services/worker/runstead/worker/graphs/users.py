"""The user that a project's `Auth` handler named, as its other handlers and its graphs see it."""

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any


class AuthUser(Mapping[str, Any]):
    """`langgraph_sdk`'s `BaseUser`. Each field that the handler returned is both an item and an attribute."""

    def __init__(self, user_json: str) -> None:
        self._fields: dict[str, Any] = json.loads(user_json)

    @property
    def identity(self) -> str:
        return str(self._fields["identity"])

    @property
    def display_name(self) -> str:
        return str(self._fields["display_name"])

    @property
    def is_authenticated(self) -> bool:
        return bool(self._fields["is_authenticated"])

    @property
    def permissions(self) -> Sequence[str]:
        return list(self._fields["permissions"])

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name not in self._fields:
            raise AttributeError(name)
        return self._fields[name]

    def __getitem__(self, name: str) -> Any:
        return self._fields[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._fields)

    def __len__(self) -> int:
        return len(self._fields)

    def __repr__(self) -> str:
        """The other fields may be secrets."""
        return f"AuthUser(identity={self.identity!r})"


def user_configurable(user_json: str) -> dict[str, Any]:
    """The keys of `configurable` under which LangGraph's own server names the user, if there is one."""
    if not user_json:
        return {}
    user = AuthUser(user_json)
    return {
        "langgraph_auth_user": user,
        "langgraph_auth_user_id": user.identity,
        "langgraph_auth_permissions": user.permissions,
    }
