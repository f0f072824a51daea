- apiVersion: monitoring.coreos.com/v1
  kind: [Prometheus, PrometheusAgent, Alertmanager, ThanosRuler]
  idle: spec.paused
  current: >-
    status.conditions.exists(c, c.type == 'Reconciled' && c.status == 'True')
    && (spec.?replicas.orValue(1) == 0
    || status.conditions.exists(c, c.type == 'Available' && c.status == 'True'))
# The operator writes no status in this mode.
- apiVersion: monitoring.coreos.com/v1alpha1
  kind: PrometheusAgent
  when: spec.mode == 'DaemonSet'
  idle: spec.paused
  current: 'true'
# These only configure, and get a status only behind a feature gate.
- apiVersion: monitoring.coreos.com/v1
  kind: [ServiceMonitor, PodMonitor, PrometheusRule, Probe, ScrapeConfig, AlertmanagerConfig]
  current: 'true'
