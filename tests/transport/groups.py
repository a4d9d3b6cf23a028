"""Topics and group members on the real broker, without a worker."""

import uuid

from confluent_kafka import Consumer, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, AlterConfigOpType, ConfigEntry, ConfigResource, NewPartitions, NewTopic

from tests.pipeline import eventually
from towpath.connectors.kafka_config import ClientConfig
from towpath.connectors.kafka_group import GroupMember, Membership
from towpath.settings.servers import KafkaSettings


class Broker:
    def __init__(self, bootstrap):
        self.client = {"bootstrap.servers": bootstrap, "log_level": 0}
        self.admin = AdminClient(self.client)

    def config(self, options=None):
        return ClientConfig(KafkaSettings(bootstrap=self.client["bootstrap.servers"], options=options or {}))

    def create(self, partitions=1, config=None, name=None):
        name = name or f"topic-{uuid.uuid4().hex[:8]}"
        self.admin.create_topics([NewTopic(name, partitions, 1, config=config or {})])[name].result(30)
        eventually(lambda: self.partitions(name) == partitions)
        return name

    def delete(self, topic):
        self.admin.delete_topics([topic])[topic].result(30)
        eventually(lambda: not self.partitions(topic))

    def grow(self, topic, partitions):
        self.admin.create_partitions([NewPartitions(topic, partitions)])[topic].result(30)
        eventually(lambda: self.partitions(topic) == partitions)

    def alter(self, topic, name, value):
        change = ConfigEntry(name, value, incremental_operation=AlterConfigOpType.SET)
        [reply] = self.admin.incremental_alter_configs(
            [ConfigResource("topic", topic, incremental_configs=[change])]
        ).values()
        reply.result(30)

        def described():
            [reply] = self.admin.describe_configs([ConfigResource("topic", topic)]).values()
            return reply.result(30)[name].value

        eventually(lambda: described() == value)

    def partitions(self, topic):
        found = self.admin.list_topics(timeout=30).topics.get(topic)
        return len(found.partitions) if found else 0

    def producer(self, options=None):
        return Producer(self.client | {"enable.idempotence": True} | (options or {}))

    def fill(self, topic, values, partition=0):
        producer = self.producer()
        for value in values:
            producer.produce(topic, str(value), partition=partition)
        assert producer.flush(30) == 0

    def transactions(self, topic, *batches):
        """Each batch is "commit" or "abort", and its values."""
        producer = self.producer({"transactional.id": topic})
        producer.init_transactions(60)
        for ending, values in batches:
            producer.begin_transaction()
            for value in values:
                producer.produce(topic, str(value), partition=0)
            producer.flush(30)
            getattr(producer, f"{ending}_transaction")(30)

    def committed(self, group, topic):
        """By partition. Where nothing is committed, the group would begin at 0."""
        consumer = Consumer(self.client | {"group.id": group})
        found = consumer.committed([TopicPartition(topic, number) for number in range(self.partitions(topic))], 30)
        consumer.close()
        return [max(0, place.offset) for place in found]

    def ends(self, topic):
        consumer = Consumer(self.client | {"group.id": "test"})
        places = [TopicPartition(topic, number) for number in range(self.partitions(topic))]
        ends = [consumer.get_watermark_offsets(place, 30)[1] for place in places]
        consumer.close()
        return ends

    def members(self, group):
        return sorted(
            member.member_id for member in self.admin.describe_consumer_groups([group])[group].result(30).members
        )

    def caught_up(self, p):
        """Whether every stage's group of a pipeline has committed the end of its topic."""
        stages = ("retrieve", "assemble", "infer", "tool", "validate", "audit")
        reads = {f"{p.prefix}.sanitize": p.requests} | {f"{p.prefix}.{s}": f"{p.prefix}.{s}" for s in stages}
        return all(self.committed(group, topic) == self.ends(topic) for group, topic in reads.items())


class Member:
    """Finishes each record at once, except those that `holds` picks. Its group has the topic's name."""

    def __init__(self, broker, topic, holds=lambda record: False, concurrency=4096, options=None):
        self.holds, self.seen, self.held, self.exits = holds, [], [], []
        self.owned = set()
        self._thread = GroupMember(
            broker.config(options),
            Membership(topic, [topic], concurrency, {}),
            on_batch=self._take,
            on_owned=lambda owned: setattr(self, "owned", {partition for _, partition in owned}),
            on_problem=self.exits.append,
            on_exit=self.exits.append,
        )
        self._thread.start()

    def offsets(self, partition=0):
        return [record.offset for record in self.seen if record.partition == partition]

    def release(self):
        while self.held:
            tenure, record = self.held.pop()
            tenure.finish(record.offset)

    def leave(self):
        """Leaving makes the last commit, so what the group holds afterwards is final."""
        self._thread.leave()
        self._thread.join(60)
        assert self.exits == [None]

    def _take(self, batch):
        for tenure, record in batch:
            self.held.append((tenure, record)) if self.holds(record) else tenure.finish(record.offset)
            self.seen.append(record)
