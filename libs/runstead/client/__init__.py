"""Runstead from Python, over gRPC.

async with Client("127.0.0.1:50051", token) as client:
    run = await client.create("support", "Please refund order 1042.")
    run = await client.wait(run.run_id)
"""

from runstead.client._client import Client, Token
from runstead.client._records import (
    Attempt,
    Checkpoint,
    Decision,
    DecisionRecord,
    Event,
    ModelCall,
    Pending,
    Run,
    RunError,
    Status,
    Step,
    ToolApprovalMode,
    ToolCall,
    Trace,
    Usage,
)
from runstead.refusals import Code, Refusal

__all__ = [
    "Attempt",
    "Checkpoint",
    "Client",
    "Code",
    "Decision",
    "DecisionRecord",
    "Event",
    "ModelCall",
    "Pending",
    "Refusal",
    "Run",
    "RunError",
    "Status",
    "Step",
    "Token",
    "ToolApprovalMode",
    "ToolCall",
    "Trace",
    "Usage",
]
