"""The bodies of saved checkpoints and writes: one byte for the format's version, then deflated msgpack.

Channels' values stay packed inside them, so that a reader unpacks only those that it needs.
"""

import zlib
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import ormsgpack
from langgraph.checkpoint.base import WRITES_IDX_MAP, Checkpoint, writes_sort_key

from runstead.internal.v1.checkpoint_pb2 import SavedCheckpoint, SavedWrite
from runstead.worker.graphs.state.values import Packer, dump
from runstead.worker.runtime.outcomes import Failed, Stop

_VERSION = b"\x01"

# Lets deflate shorten even a small body. It is part of version 1: changing one byte makes stored threads unreadable.
_VOCABULARY = (
    b"counters_since_delta_snapshot langgraph.types:Interrupt\x82\xa5value __interrupt__ __resume__ __no_writes__"
    b"\x84\xa4name\xa4args\xa2id\xa4type\xa9tool_call ~__pregel_push, 0000000000 ~__pregel_pull, __start__"
    b"\x84\xa6source\xa5input\xa4loop\xa4step\xa7parents\x80\xa6run_id\xd9$\x85\xa1v\x04\xa2ts\xd9 20+00:00"
    b"\xb0channel_versions\xa8messages\xafbranch:to:model\xafbranch:to:tools\xae__pregel_tasks"
    b"\xadversions_seen\xa9__input__\x80\xa9__start__\x81\xa9__start__\xa5model\xa5tools\xb0updated_channels"
)
_RAW_DEFLATE = -12
_MEMORY_LEVEL = 4

# LangGraph sends all the writes of the task that stands for a `Command` input again each time, with more added.
INPUT_TASK = "00000000-0000-0000-0000-000000000000"
_REPLACEABLE = -100


class OpenedCheckpoint(NamedTuple):
    header: bytes  # the metadata, and the checkpoint less its id and values
    values: dict[str, bytes]


class OpenedWrite(NamedTuple):
    task_id: str
    channel: str
    value: bytes


def checkpoint_body(checkpoint: Checkpoint, metadata: dict[str, Any], values: dict[str, bytes]) -> bytes:
    rest = {key: value for key, value in checkpoint.items() if key not in ("id", "channel_values")}
    return _seal([dump([Packer().flatten(metadata), rest]), values])


def open_checkpoint(saved: SavedCheckpoint) -> OpenedCheckpoint:
    return OpenedCheckpoint(*_open(saved.body))


def write_bodies(task_id: str, task_path: str, writes: Sequence[tuple[str, bytes]]) -> Iterator[tuple[int, bytes]]:
    """Each index with its body. A task's results share one, since a part of them would pass for the whole."""
    results = []
    for position, (channel, value) in enumerate(writes):
        if channel in WRITES_IDX_MAP:
            yield WRITES_IDX_MAP[channel], _seal([task_path, [[WRITES_IDX_MAP[channel], channel, value]]])
        else:
            results.append((position, channel, value))
    if results:
        yield _REPLACEABLE if task_id == INPUT_TASK else results[0][0], _seal([task_path, results])


def replaceable_write_body(channel: str, value: bytes) -> tuple[int, bytes]:
    return _REPLACEABLE, _seal(["", [[0, channel, value]]])


def open_writes(saved: Sequence[SavedWrite]) -> list[OpenedWrite]:
    """In the order in which LangGraph applied them."""
    writes = {}
    for row in saved:
        task_path, entries = _open(row.body)
        for position, channel, value in entries:
            writes[writes_sort_key(task_path, row.task_id, position)] = OpenedWrite(row.task_id, channel, value)
    return [writes[key] for key in sorted(writes)]


def _seal(plain: Any) -> bytes:
    deflater = zlib.compressobj(wbits=_RAW_DEFLATE, memLevel=_MEMORY_LEVEL, zdict=_VOCABULARY)
    return _VERSION + deflater.compress(dump(plain)) + deflater.flush()


def _open(body: bytes) -> Any:
    if not body.startswith(_VERSION):
        raise Stop(
            Failed("state_unreadable", "the thread's state was saved by a later release of Runstead than this worker's")
        )
    return ormsgpack.unpackb(zlib.decompressobj(_RAW_DEFLATE, zdict=_VOCABULARY).decompress(body[1:]))
