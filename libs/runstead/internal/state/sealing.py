"""The bodies of checkpoints, snapshots and writes: one byte for the format's version, then deflated msgpack.

Channels' values stay packed inside them, so that a reader unpacks only those that it needs.
"""

import zlib
from typing import Any, NamedTuple

import ormsgpack

from runstead.internal.state.tags import dump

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

# The channel, and the task id, of a pending write with the state's values as they were when the graph stopped.
STOPPED_VALUES = "/values"


class LaterFormat(Exception):
    """A later release of Runstead has saved this."""


class OpenedCheckpoint(NamedTuple):
    header: bytes  # the metadata, and the checkpoint less its id and values
    values: dict[str, bytes]


class NextTask(NamedTuple):
    task_id: str
    node: str
    path: list[Any]
    has_subgraph: bool


class Snapshot(NamedTuple):
    """What a reader needs beside a checkpoint, and only the graph knows."""

    # The channels that are the state. A single name stands for a state that is that channel's value.
    channels: list[str] | str
    tasks: list[NextTask]
    # Packed values of channels that the checkpoint leaves out, such as a `DeltaChannel`.
    values: dict[str, bytes]


def seal(plain: Any) -> bytes:
    deflater = zlib.compressobj(wbits=_RAW_DEFLATE, memLevel=_MEMORY_LEVEL, zdict=_VOCABULARY)
    return _VERSION + deflater.compress(dump(plain)) + deflater.flush()


def unseal(body: bytes) -> Any:
    if not body.startswith(_VERSION):
        raise LaterFormat
    return ormsgpack.unpackb(zlib.decompressobj(_RAW_DEFLATE, zdict=_VOCABULARY).decompress(body[1:]))


def seal_snapshot(snapshot: Snapshot) -> bytes:
    return seal([snapshot.channels, [list(task) for task in snapshot.tasks], snapshot.values])


def unseal_snapshot(body: bytes) -> Snapshot:
    channels, tasks, values = unseal(body)[:3]
    return Snapshot(channels, [NextTask(*task[:4]) for task in tasks], values)
