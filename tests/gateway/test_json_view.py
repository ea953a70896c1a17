import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from runstead.internal.json_view import fields_of, read_object, to_ascii_line, to_json
from runstead.internal.refusals import Refusal
from runstead.v1.agent_service_pb2 import AgentDefinition, PutSkillRequest
from runstead.v1.event_pb2 import Event
from runstead.v1.run_pb2 import Run, RunFilter

JSON = st.recursive(
    st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text(),
    lambda inner: st.lists(inner | st.none()) | st.dictionaries(st.text(), inner),
    max_leaves=8,
)


def read(kind, document):
    return kind(**read_object(fields_of(kind.DESCRIPTOR), document))


def test_a_message_is_shown_in_words_numbers_and_nulls():
    run = Run(status="RUN_STATUS_WAITING_FOR_USER", usage={"prompt_tokens": 2**60}, created_at={"nanos": 250_000_000})
    view = json.loads(to_json(run))
    assert (view["status"], view["usage"]["prompt_tokens"]) == ("waiting_for_user", 2**60)
    assert view["created_at"] == "1970-01-01T00:00:00.250000Z"
    assert [view[name] for name in ("input", "error", "manifest_fingerprint", "finished_at")] == [None] * 4
    assert (view["pending"], view["attempt"], view["cancel_requested"]) == ([], 0, False)


def test_an_event_shows_whichever_data_it_has():
    event = Event(sequence=3, type="run.started", run_started={"attempt": 2})
    assert json.loads(to_json(event)) == {"sequence": 3, "type": "run.started", "at": None, "data": {"attempt": 2}}


@settings(max_examples=60, derandomize=True, database=None, deadline=None)
@given(JSON, st.text())
def test_any_value_comes_back_unchanged(value, text):
    view = json.loads(to_json(read(Run, {"input": value, "agent": text})))
    assert (repr(view["input"]), view["agent"]) == (repr(value), text)


@settings(max_examples=60, derandomize=True, database=None, deadline=None)
@given(JSON)
def test_any_json_fits_on_one_ascii_line(value):
    document = ["\u2028\x85😀\x7f", value]
    line = to_ascii_line(json.dumps(document, ensure_ascii=False, indent=2).replace("\n", "\r\n"))
    assert line.isascii() and line.isprintable()
    assert json.loads(line) == document


@pytest.mark.parametrize(("given", "kept"), [("0.10", "0.10"), (0.1, "0.1"), (5, "5"), (1e-7, "0.0000001")])
def test_money_is_kept_as_a_decimal(given, kept):
    assert read(AgentDefinition, {"limits": {"max_cost_usd": given}}).limits.max_cost_usd == kept


@pytest.mark.parametrize(
    ("kind", "document", "cause"),
    [
        (AgentDefinition, {"limits": {"max_crashs": 1}}, "'limits.max_crashs'; did you mean 'limits.max_crashes'"),
        (AgentDefinition, {"limits": {"max_crashes": True}}, "limits.max_crashes must be a whole number"),
        (AgentDefinition, {"limits": {"max_crashes": 2**31}}, "at most 2147483647"),
        (AgentDefinition, {"limits": {"max_crashes": 1.5}}, "whole number"),
        (AgentDefinition, {"limits": {"timeout_seconds": 10**400}}, "finite number"),
        (AgentDefinition, {"tools": "one"}, "tools must be a list"),
        (AgentDefinition, {"tools": ["one", None]}, "tools[1] must be a string"),
        (AgentDefinition, {"tool_approval_mode": "unspecified"}, "one of default, always_ask, always_trust"),
        (PutSkillRequest, {"files": {"a.md": 1}}, "files['a.md'] must be a string"),
        (RunFilter, {"since": "2030-02-30T00:00:00Z"}, "RFC 3339"),
        (RunFilter, {"since": "0001-01-01T00:00:00+10:00"}, "RFC 3339"),
    ],
)
def test_what_does_not_fit_is_refused_by_name(kind, document, cause):
    with pytest.raises(Refusal) as refused:
        read(kind, document)
    assert cause in refused.value.detail
