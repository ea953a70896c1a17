"""Runstead from Python, over gRPC.

async with Client("127.0.0.1:50051", token) as client:
    run = await client.create("support", "Please refund order 1042.")
    run = await client.wait(run.run_id)
"""

from runstead.client._client import Client
from runstead.client._records import (
    Attempt,
    Checkpoint,
    Decision,
    DecisionRecord,
    Delivery,
    DeliveryTry,
    Event,
    Firing,
    IfThreadBusy,
    ModelCall,
    Pending,
    Run,
    RunError,
    RunStatus,
    Schedule,
    Signal,
    SignalStatus,
    Step,
    StoreItem,
    ToolApprovalMode,
    ToolCall,
    Trace,
    Usage,
    Wait,
    WaitRecord,
    Webhook,
)
from runstead.internal.refusals import Code, Refusal

__all__ = [
    "Attempt",
    "Checkpoint",
    "Client",
    "Code",
    "Decision",
    "DecisionRecord",
    "Delivery",
    "DeliveryTry",
    "Event",
    "Firing",
    "IfThreadBusy",
    "ModelCall",
    "Pending",
    "Refusal",
    "Run",
    "RunError",
    "RunStatus",
    "Schedule",
    "Signal",
    "SignalStatus",
    "Step",
    "StoreItem",
    "ToolApprovalMode",
    "ToolCall",
    "Trace",
    "Usage",
    "Wait",
    "WaitRecord",
    "Webhook",
]
