from runstead.internal.identity import Caller, Role, Verifier
from runstead.internal.rpc.server import Context
from runstead.run_api.ledger import Ledger
from runstead.run_api.webhooks.endpoints import delete_webhook, list_webhooks, put_webhook, read_webhook, rotate_secret
from runstead.run_api.webhooks.log import list_deliveries, resend_delivery
from runstead.v1 import webhook_service_pb2 as api
from runstead.v1.webhook_service_pb2_grpc import WebhookServiceServicer


class WebhookService(WebhookServiceServicer):
    def __init__(self, ledger: Ledger, verifier: Verifier) -> None:
        self._ledger = ledger
        self._verifier = verifier

    async def PutWebhook(self, request: api.PutWebhookRequest, context: Context) -> api.PutWebhookResponse:
        caller = await self._admin(context)
        return await self._ledger.change(caller.org_id, lambda change: put_webhook(change, caller, request))

    async def GetWebhook(self, request: api.GetWebhookRequest, context: Context) -> api.GetWebhookResponse:
        org_id = (await self._admin(context)).org_id
        async with self._ledger.database.transaction(org_id) as transaction:
            return api.GetWebhookResponse(webhook=await read_webhook(transaction, org_id, request.name))

    async def ListWebhooks(self, request: api.ListWebhooksRequest, context: Context) -> api.ListWebhooksResponse:
        org_id = (await self._admin(context)).org_id
        async with self._ledger.database.transaction(org_id) as transaction:
            return api.ListWebhooksResponse(webhooks=await list_webhooks(transaction, org_id))

    async def DeleteWebhook(self, request: api.DeleteWebhookRequest, context: Context) -> api.DeleteWebhookResponse:
        caller = await self._admin(context)
        await self._ledger.change(caller.org_id, lambda change: delete_webhook(change, caller, request.name))
        return api.DeleteWebhookResponse()

    async def RotateSecret(self, request: api.RotateSecretRequest, context: Context) -> api.RotateSecretResponse:
        caller = await self._admin(context)
        webhook = await self._ledger.change(caller.org_id, lambda change: rotate_secret(change, caller, request))
        return api.RotateSecretResponse(webhook=webhook)

    async def ListDeliveries(self, request: api.ListDeliveriesRequest, context: Context) -> api.ListDeliveriesResponse:
        org_id = (await self._admin(context)).org_id
        async with self._ledger.database.transaction(org_id) as transaction:
            return await list_deliveries(transaction, org_id, request)

    async def ResendDelivery(self, request: api.ResendDeliveryRequest, context: Context) -> api.ResendDeliveryResponse:
        caller, delivery_id = await self._admin(context), request.delivery_id
        delivery = await self._ledger.change(caller.org_id, lambda change: resend_delivery(change, caller, delivery_id))
        return api.ResendDeliveryResponse(delivery=delivery)

    async def _admin(self, context: Context) -> Caller:
        caller = await self._verifier.caller(context)
        caller.require("managing webhooks", Role.ADMIN)
        return caller
