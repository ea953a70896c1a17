"""What a run returns."""

import base64
import json
from dataclasses import dataclass

import numpy
import pytest
from pydantic import BaseModel, v1

from runstead.worker.sanitize import result_json


def say(user, *said, **more):
    return user.finish({"say": said, **more}, "fid-desk", thread_id="t")["output"]


def test_the_output_has_the_reply_and_the_declared_keys_and_nothing_internal(user):
    assert say(user, ("ai", "Hello."), messages="Hi") == {"text": "Hello.", "sources": ["policy"]}


@pytest.mark.parametrize(
    ("said", "more", "text"),
    [
        ([], {"messages": "Hi"}, ""),
        ([], {}, ""),
        ([], {"messages": [["assistant", "Pasted."], ["user", "Hi"]]}, ""),
        ([("ai", "Earlier.")], {}, "Earlier."),
        ([("ai", "Draft."), ("human", "Good enough.")], {"messages": "Hi"}, "Draft."),
        ([("ai", ""), ("tool", "One."), ("tool", "Two.")], {"messages": "Hi"}, "One.\n\nTwo."),
    ],
)
def test_the_text_is_this_turns_reply(user, said, more, text):
    say(user, ("ai", "Earlier."), messages="Hi")
    assert say(user, *said, **more)["text"] == text


def test_a_pause_does_not_bring_the_last_turns_reply_back(user):
    say(user, ("ai", "Earlier."), messages="Hi")
    run_id = user.start({"scratch": "ask"}, "fid-desk", thread_id="t")
    [question] = user.pending(run_id)
    assert user.decide(run_id, question, "answer").status_code == 400
    user.decide(run_id, question, "answer", value=None).raise_for_status()
    assert user.reach(run_id, "succeeded")["output"]["text"] == ""


class Picture(BaseModel):
    data: bytes


class OldPicture(v1.BaseModel):
    data: bytes


@dataclass
class Scan:
    data: bytes


@pytest.mark.parametrize("holder", [dict, Picture, OldPicture, Scan])
def test_bytes_can_be_recovered_wherever_they_are(holder):
    [found] = json.loads(result_json([holder(data=b"\x89PNG\x00")]))
    assert base64.b64decode(found["data"]) == b"\x89PNG\x00"


def test_arrays_keep_their_numbers_and_text_in_bytes_stays_text():
    value = {"grid": numpy.arange(2000).reshape(2, -1), "sum": numpy.int64(3), "gap": numpy.float32("nan"), "b": b"ok"}
    grid = [list(range(1000)), list(range(1000, 2000))]
    assert json.loads(result_json(value)) == {"grid": grid, "sum": 3, "gap": None, "b": "ok"}


def test_an_output_that_is_too_large_loses_only_its_largest_values():
    text = result_json({"text": "Done.", "files": {"a": "文" * 9000}, "notes": "\x01" * 9000, "count": 3}, 4000)
    output = json.loads(text)
    assert len(text.encode()) <= 4000 and (output["text"], output["count"]) == ("Done.", 3)
    assert "[truncated" in output["files"] and "[truncated" in output["notes"]
