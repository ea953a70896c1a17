"""Puts the dispatcher together. It keeps nothing, so any number of replicas can run these loops at once."""

from pydantic import Field

from runstead.dispatcher.actions import ActionRelay
from runstead.dispatcher.egress import Egress, EgressSettings
from runstead.dispatcher.webhooks import WebhookRelay
from runstead.dispatcher.work import WorkRelay
from runstead.internal.bus import ACTIONS, Bus, BusSettings, PoolSettings
from runstead.internal.process import Process, ProcessSettings, Secret, run_service
from runstead.internal.rpc.channel import ChannelSettings, bearer, open_channel


class DispatcherSettings(ProcessSettings, ChannelSettings, BusSettings, PoolSettings, EgressSettings):
    run_api_address: str = Field(description="Where run-api is.")
    manifest_address: str = Field(description="Where the manifest service is.")
    audit_address: str = Field(description="Where the audit service is.")
    dispatcher_token: Secret = Field(description="The dispatcher's credential.")
    nats_replicas: int = Field(1, ge=1, le=5, description="How many JetStream servers keep each stream.")


async def start(settings: DispatcherSettings, process: Process) -> None:
    run_api, manifest, audit = [
        await process.resources.enter_async_context(open_channel(address, settings))
        for address in (settings.run_api_address, settings.manifest_address, settings.audit_address)
    ]
    credential = bearer(settings.dispatcher_token)
    bus = Bus(settings, process, "dispatcher")
    work = WorkRelay(run_api, credential, bus, settings.org_pools or {})

    async def ensure_streams() -> bool:
        """Again and again, since NATS may have lost its disk or broken a stream."""
        for stream in (ACTIONS, *work.streams):
            await bus.ensure(stream, settings.nats_replicas)
        return True

    process.ready_when("streams", ensure_streams)

    process.repeat("offer runs", work.offer)
    process.repeat("sweep", work.sweep)
    for owner, channel in (("run-api", run_api), ("manifest", manifest)):
        process.repeat(f"relay the actions of {owner}", ActionRelay(channel, audit, credential, bus).relay, vital=False)

    webhooks = WebhookRelay(run_api, credential, Egress(settings))
    process.resources.push_async_callback(webhooks.drain)
    process.repeat("send webhooks", webhooks.relay, vital=False)


def main() -> None:
    run_service("dispatcher", DispatcherSettings, start)
