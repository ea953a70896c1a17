"""The starter project's refund, from ticket to audit log, told as it happens."""

import asyncio
import json
import signal
import tempfile
from pathlib import Path
from typing import Any

import httpx
import yaml

from runstead._local.devstack import StackError
from runstead._local.devstack.foreground import interruptible, printable, say
from runstead._local.devstack.stack import Plan, Stack
from runstead._local.starter import write_starter
from runstead.client import Client, Event, Run

_ORG = "acme"
_TICKET = "My espresso machine, order A-1002, arrived broken. Please refund it."
_UNTOLD_EVENTS = ("step.started", "step.completed", "model.delta")
_RUN_SECONDS = 300


def run_demo(*, crash: bool, model: str | None, base_url: str | None) -> None:
    with interruptible(), tempfile.TemporaryDirectory(prefix="runstead-demo-") as home:
        project = write_starter(Path(home))[0]
        if model:
            settings = yaml.safe_load(project.read_bytes())
            settings["models"]["default"] = {"model": model, **({"base_url": base_url} if base_url else {})}
            project.write_text(yaml.safe_dump(settings))
        _show(f"The model is {model}." if model else "The model is scripted; --model chooses a real one.")
        _show("Starting PostgreSQL, NATS and six services.")
        env = {"worker": {"SHOP_REPLY_SECONDS": "30" if crash else "0"}}
        with Stack(Plan(project, Path(home, "data"), env=env, grace_seconds=3), say) as stack:
            try:
                asyncio.run(asyncio.wait_for(_Demo(stack, crash).tell(), _RUN_SECONDS))
            except TimeoutError:
                raise StackError(f"the run did not end within {_RUN_SECONDS} s") from None
    _show("\nFor a project of your own: runstead init my-agent" + ("" if crash else "\nOr try: runstead demo --crash"))


class _Demo:
    def __init__(self, stack: Stack, crash: bool) -> None:
        self._stack = stack
        self._crash = crash
        self._books = stack.plan.project.with_name("refunds.txt")

    async def tell(self) -> None:
        _show(f"\nTicket\n  {_TICKET}\n\nEvents, less those of steps and tokens")
        run = await self._follow_run()
        if run.error:
            raise StackError(printable(f"the run failed with {run.error.code}: {run.error.message}"))
        _show(f"\nReply\n  {run.output['text']}")
        _show(f"\nManifest fingerprint\n  {run.manifest_fingerprint}")
        _show("\nAudit record")
        entries, chain = await self._read_audit_log(run)
        for entry in reversed(entries):
            _show(f"  {entry['action']:<20}by {entry['actor']:<10}{entry['hash'][:12]}  {_words(entry['details'])}")
        _show(f"  The hash chain is {'valid' if chain['valid'] else 'broken'}.")
        payments = self._payments()
        _show(f"\nThe payment provider's own books: {len(payments)} payment{'' if len(payments) == 1 else 's'}")
        for payment in payments:
            _show(f"  {payment}")
        if len(payments) != 1 or not chain["valid"]:
            raise StackError("the demo should have ended with one payment and a valid chain")

    async def _follow_run(self) -> Run:
        async with self._client("customer", "user") as customer, self._client("manager", "approver") as manager:
            run = await customer.create("support", _TICKET)
            killer = asyncio.create_task(self._kill_worker_once_paid()) if self._crash else None
            async for event in customer.events(run.run_id):
                _show_event(event)
                if event.type == "run.waiting":
                    for pending in event.data["pending"]:
                        if pending["kind"] != "approval":
                            raise StackError(f"the run waits for a person to settle an {pending['kind']}")
                        _show(f"      >>> A manager approves {pending['tool']} {_words(pending['args'])}")
                        await manager.resume(run.run_id, pending["pending_id"], "approve")
            if killer:
                killer.cancel()
            return await customer.get(run.run_id)

    async def _kill_worker_once_paid(self) -> None:
        while not self._payments():
            await asyncio.sleep(0.25)
        _show("      >>> The provider has paid, but not answered. SIGKILL to the worker.")
        self._stack.children["worker"][0].signal(signal.SIGKILL)

    async def _read_audit_log(self, run: Run) -> tuple[list[dict[str, Any]], dict[str, Any]]:
        """Entries follow their actions by a moment."""
        headers = {"Authorization": f"Bearer {self._stack.data_dir.token(_ORG, 'auditor', ['auditor'])}"}
        async with httpx.AsyncClient(base_url=self._stack.gateway_urls[0], headers=headers, trust_env=False) as rest:
            while True:
                entries = (await rest.get("/audit", params={"run_id": run.run_id})).raise_for_status().json()["entries"]
                if not self._payments() or any(entry["action"] == "effect.succeeded" for entry in entries):
                    return entries, (await rest.get("/audit/verify")).raise_for_status().json()
                await asyncio.sleep(0.1)

    def _client(self, subject: str, role: str) -> Client:
        return Client(self._stack.wiring["RUN_API_ADDRESS"], self._stack.data_dir.token(_ORG, subject, [role]))

    def _payments(self) -> list[str]:
        return self._books.read_text().splitlines() if self._books.exists() else []


def _show_event(event: Event) -> None:
    if event.type not in _UNTOLD_EVENTS:
        _show(f"  {event.sequence:>3} {event.type:<19}{_words(event.data)}".rstrip())


def _words(data: dict[str, Any]) -> str:
    """The fields that a person can take in at a glance."""
    texts = {name: value if isinstance(value, str) else json.dumps(value) for name, value in data.items() if value}
    return " ".join(f"{name}={text}" for name, text in texts.items() if len(text) < 32)


def _show(text: str) -> None:
    print(printable(text), flush=True)
