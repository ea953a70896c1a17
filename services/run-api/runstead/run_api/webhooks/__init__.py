"""Events that go to an org's own servers.

`outbox` adds a delivery in the transaction of its event. `sending` hands it to the dispatcher as a request that
`standard` has signed, and records each try. `log` shows and resends deliveries, and `endpoints` keeps the webhooks.
"""
