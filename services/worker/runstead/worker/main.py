"""The worker's process."""

import asyncio
import os
import sys
from pathlib import Path

from pydantic import Field

from runstead.internal.bus import CANCELS, Bus, BusSettings
from runstead.internal.process import Process, ProcessSettings, Secret, run_service
from runstead.internal.project import ProjectError, load_project
from runstead.internal.rpc.channel import ChannelSettings, bearer, open_channel
from runstead.internal.v1.dispatch_pb2 import CancelHint
from runstead.worker.assets import Assets
from runstead.worker.attempt import Workshop
from runstead.worker.containment import contain
from runstead.worker.heartbeat import Heartbeat
from runstead.worker.intake import Intake
from runstead.worker.journal import open_commits
from runstead.worker.link import Link
from runstead.worker.redaction import learn_secrets, redact_stderr
from runstead.worker.resolver import Resolver
from runstead.worker.shortcuts import take_shortcuts


class WorkerSettings(ProcessSettings, BusSettings, ChannelSettings):
    project: Path = Field(description="The project's `runstead.yaml` or `langgraph.json`, or its folder.")
    run_api_address: str = Field(description="run-api's gRPC address.")
    manifest_address: str = Field(description="The manifest service's gRPC address.")
    worker_token: Secret = Field(description="What workers show to run-api and the manifest service.")
    worker_concurrency: int = Field(256, ge=1, description="How many runs one worker executes at a time.")
    code_revision: str | None = Field(None, max_length=255, description="Names the project's code in manifests.")


async def start(settings: WorkerSettings, process: Process) -> None:
    contain(asyncio.get_running_loop(), settings.worker_concurrency)
    take_shortcuts()
    process.stuck_after_seconds = 600  # users' code may block the loop, and a restart would cut its effects short
    assets = _load_assets(settings)
    process.resources.push_async_callback(assets.aclose)

    run_api = await process.resources.enter_async_context(open_channel(settings.run_api_address, settings))
    manifest = await process.resources.enter_async_context(open_channel(settings.manifest_address, settings))
    link = Link(run_api, bearer(settings.worker_token))
    heartbeat = Heartbeat(settings.run_api_address, settings, link.metadata)
    process.resources.callback(heartbeat.close)
    workshop = Workshop(link, open_commits(link), Resolver(link, manifest), heartbeat, assets, process.tracer)

    bus = Bus(settings, process, "worker")
    intake = Intake(bus, workshop, settings.worker_concurrency, settings.drain_seconds)
    bus.listen(CANCELS, CancelHint, intake.hear)
    process.ready_when("nats", bus.is_connected)
    process.repeat("take work", intake.take_work)
    process.resources.push_async_callback(intake.drain)


def _load_assets(settings: WorkerSettings) -> Assets:
    learn_secrets()
    try:
        assets = Assets.load(load_project(settings.project), settings.code_revision)
    except ProjectError as error:
        raise SystemExit(str(error)) from None
    learn_secrets()  # the project's `.env` and code may have set more
    return assets


def main() -> None:
    redact_stderr()
    run_service("worker", WorkerSettings, start)
    # Python would wait for threads in which the code of runs that were handed over is still blocked.
    sys.stdout.flush()
    os._exit(0)
