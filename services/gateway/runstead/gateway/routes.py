"""The REST API. Each route is one gRPC method, and its parameters and bodies are that method's messages."""

from runstead.gateway.route import Route, Style

# Paths are tried in this order, so the busiest come first.
ROUTES = [
    Route("POST", "/runs", "RunService.CreateRun", reply="run"),
    Route("GET", "/runs", "RunService.ListRuns"),
    Route("GET", "/runs/{run_id}", "RunService.GetRun", reply="run"),
    Route("GET", "/runs/{run_id}/events", "RunService.WatchRun", reply="events", style=Style.EVENTS),
    Route("POST", "/runs/{run_id}/cancel", "RunService.CancelRun", reply="run"),
    Route("POST", "/runs/{run_id}/resume", "RunService.ResumeRun", reply="run"),
    Route("GET", "/runs/{run_id}/pending", "RunService.ListPending"),
    Route("GET", "/runs/{run_id}/trace", "RunService.GetTrace"),
    Route("GET", "/runs/{run_id}/attachments/{attachment_id}", "RunService.GetAttachment", style=Style.FILE),
    Route("POST", "/runs/{run_id}/ticket", "RunService.CreateTicket"),
    Route("GET", "/runs/{run_id}/manifest-diff", "RunService.DiffManifests"),
    Route("POST", "/threads/{thread_id}/erase", "ThreadService.EraseThread", timeout_seconds=300, repeatable=False),
    Route(
        "POST",
        "/runs/{run_id}/feedback",
        "FeedbackService.CreateFeedback",
        reply="feedback",
        status=201,
        repeatable=False,
    ),
    Route("GET", "/runs/{run_id}/feedback", "FeedbackService.ListFeedback"),
    Route("POST", "/runs/{run_id}/replay", "ReplayService.ReplayRun", reply="run"),
    Route("GET", "/scores", "FeedbackService.ListScores"),
    Route("GET", "/export", "ExportService.ExportRuns", reply="lines_json", style=Style.LINES),
    Route("GET", "/schedules", "ScheduleService.ListSchedules"),
    Route("PUT", "/schedules/{name}", "ScheduleService.PutSchedule", reply="schedule"),
    Route("GET", "/schedules/{name}", "ScheduleService.GetSchedule", reply="schedule"),
    Route("DELETE", "/schedules/{name}", "ScheduleService.DeleteSchedule", repeatable=False),
    Route("GET", "/usage", "UsageService.GetUsage"),
    Route("PUT", "/orgs/{org_id}/quota", "QuotaService.SetQuota", reply="quota"),
    Route("GET", "/orgs/{org_id}/quota", "QuotaService.GetQuota", reply="quota"),
    Route("GET", "/agents", "AgentService.ListAgents"),
    Route("PUT", "/agents/{slug}", "AgentService.PutAgent", reply="agent", body="definition"),
    Route("GET", "/agents/{slug}/versions", "AgentService.ListAgentVersions"),
    Route("PUT", "/skills/{slug}", "AgentService.PutSkill", query=("shared",)),
    Route("GET", "/audit", "AuditService.ListAuditEntries"),
    Route("GET", "/audit/verify", "AuditService.VerifyAudit", timeout_seconds=600),
]
