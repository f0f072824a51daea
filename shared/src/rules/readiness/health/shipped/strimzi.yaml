- apiVersion: kafka.strimzi.io/v1beta2
  kind: [Kafka, KafkaTopic, KafkaUser, KafkaConnect, KafkaConnector, KafkaBridge, KafkaMirrorMaker, KafkaMirrorMaker2,
    KafkaRebalance]
  idle: >-
    metadata.?annotations[?'strimzi.io/pause-reconciliation'].orValue('') == 'true'
    || metadata.?annotations[?'strimzi.io/rebalance-auto-approval'].orValue('') != 'true'
    && status.conditions.exists(c, c.type == 'ProposalReady' && c.status == 'True')
  current: status.conditions.exists(c, c.type == 'Ready' && c.status == 'True')
# The operator skips a template, and writes no status for it.
- apiVersion: kafka.strimzi.io/v1beta2
  kind: KafkaRebalance
  when: metadata.?annotations[?'strimzi.io/rebalance-template'].orValue('') == 'true'
  current: 'true'
- apiVersion: kafka.strimzi.io/v1beta2
  kind: KafkaTopic
  when: metadata.?annotations[?'strimzi.io/managed'].orValue('') == 'false'
  idle: metadata.?annotations[?'strimzi.io/pause-reconciliation'].orValue('') == 'true'
  current: status.conditions.exists(c, c.type in ['Unmanaged', 'Ready'] && c.status == 'True')
