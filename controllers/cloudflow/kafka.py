"""Creates topics. A connection lasts for one call, so no credential outlives its Secret."""

import asyncio
import ssl
import time
from collections.abc import Sequence
from typing import Any

from controllers.cloudflow.topics import Connection, Topic
from kubewright import Context, Cooldown, Failure, Terminal

TIME_LIMIT, RECHECK = 10, 600
_ALREADY_EXISTS = 36


class Broker:
    """What one application knows of its topics behind one connection."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._cooldown = Cooldown(0.5, 60)
        self._seen: dict[str, float] = {}
        """When each topic was last known to exist."""

    def has(self, topic: Topic) -> bool:
        return topic.name in self._seen

    async def ensure(self, topics: Sequence[Topic], ctx: Context) -> None:
        """Makes no call for topics seen lately, nor soon after the same call has failed."""
        if ctx.dry_run:
            raise Terminal("a plan does not connect to Kafka")
        moment = time.monotonic()
        due = [topic for topic in topics if moment - self._seen.get(topic.name, moment - RECHECK) >= RECHECK]
        if not due:
            return
        self._cooldown.check(inputs := repr(due))
        if ignored := self._connection.ignored:
            message = f"the controller ignores these settings of connection-config: {', '.join(ignored)}"
            ctx.event("KafkaSettingsIgnored", message, warning=True)
        try:
            refusals = await create_topics(self._connection, due)
            self._seen |= {topic.name: moment for topic in due if topic.name not in refusals}
            if refusals:
                listed = "; ".join(f"topic {name}: {why}" for name, why in sorted(refusals.items()))
                raise Failure(f"Kafka at {self._connection.servers} refused {listed}", reason="TopicRefused")
        except Terminal:
            raise
        except Failure as failure:
            raise self._cooldown.failed(failure, inputs) from None
        self._cooldown.succeeded()


async def create_topics(connection: Connection, topics: Sequence[Topic]) -> dict[str, str]:
    """Create those that are absent, and return the broker's refusals by topic."""
    try:
        from aiokafka.admin import AIOKafkaAdminClient
        from aiokafka.errors import KafkaError
    except ImportError:
        raise Terminal("the manager lacks a Kafka client: install kubewright[cloudflow]") from None

    admin = AIOKafkaAdminClient(
        bootstrap_servers=connection.servers.split(","),
        client_id="kubewright",
        request_timeout_ms=TIME_LIMIT * 1000,
        security_protocol=connection.protocol,
        ssl_context=ssl.create_default_context() if connection.protocol.endswith("SSL") else None,
        sasl_mechanism=connection.mechanism,
        sasl_plain_username=connection.user,
        sasl_plain_password=connection.password,
    )
    try:
        async with asyncio.timeout(TIME_LIMIT):
            await admin.start()
            return await _create(admin, topics)
    except (KafkaError, OSError, TimeoutError) as error:
        cause = f"no answer in {TIME_LIMIT} s" if isinstance(error, TimeoutError) else type(error).__name__
        raise Failure(f"Kafka at {connection.servers}: {cause}", reason="KafkaUnavailable") from None
    finally:
        await admin.close()


async def _create(admin: Any, topics: Sequence[Topic]) -> dict[str, str]:
    from aiokafka.admin import NewTopic
    from aiokafka.errors import for_code

    # Listing first spares an account that may use a topic, but not create one.
    present = set(await admin.list_topics())
    absent = [
        NewTopic(topic.name, topic.partitions, topic.replicas, topic_configs=topic.settings)
        for topic in topics
        if topic.name not in present
    ]
    results = (await admin.create_topics(absent)).topic_errors if absent else ()
    return {
        name: ": ".join(filter(None, [for_code(code).message, *detail]))[:300]
        for name, code, *detail in results
        if code not in (0, _ALREADY_EXISTS)
    }
