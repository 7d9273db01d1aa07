"""The dashboard and the alert rules of docs/monitoring, against Debian's Prometheus."""

import json
import re
from urllib.parse import urlencode

from api_client import Api, basic
from checks import equal, eventually, holds
from cluster import Cluster
from debian_files import prometheus, promtool
from fixture import LOCAL, SOURCE, free_port, wait_for
from harness import case
from monitored_broker import MonitoredBroker
from stream_helpers import declare_stream, read, take

RULES = SOURCE / "docs/monitoring/prometheus-alerts.yml"
DASHBOARD = SOURCE / "docs/monitoring/grafana-dashboard.json"
GUIDE = SOURCE / "docs/guide/monitoring.md"
NAME = re.compile(r"\b(?:wirehare|rabbitmq)_\w+\w\b(?!\()")

# For each alert: a series with healthy and with bad values, one for each minute, and any others.
SYMPTOMS = {
    "Down": ('up{job="wirehare"}', "1x30", "0x30"),
    "PublishersBlocked": ("wirehare_vhosts_blocked", "0x30", "1x30"),
    "MemoryHigh": ("wirehare_memory_used_bytes", "70x30", "80x30", "wirehare_memory_limit_bytes"),
    "DiskSpaceLow": ("rabbitmq_disk_space_available_bytes", "900x30", "150x30",
                     "rabbitmq_disk_space_available_limit_bytes"),
    "DiskFailing": ("wirehare_disk_failing", "0x30", "1x30"),
    "StoreDamaged": ("wirehare_disk_damage_total", "0x30", "1x30"),
    "CoreSaturated": ("wirehare_core_busy_seconds_total", "0+45x30", "0+58x30"),
    "LoginsFailing": ("rabbitmq_auth_attempts_failed_total", "0+1x30", "0+20x30"),
    "StreamOvertaken": ("wirehare_stream_messages_overtaken_total", "5x30", "0+1x30"),
    "LinkDown": ("wirehare_nic_link_up", "1x30", "0x30"),
    "DuplicateAddress": ("wirehare_nic_duplicate_address", "0x30", "1x30"),
    "BondDegraded": ("wirehare_nic_member_state", "0x30", "1x30"),
    "FramesMissed": ("wirehare_nic_receive_missed_total", "5x30", "0+1x30"),
    "NoPrimary": ("wirehare_cluster_has_primary", "1x30", "0x30"),
    "TooFewCopies": ("wirehare_cluster_too_few_copies", "0x30", "1x30"),
    "ClusterDegraded": ("wirehare_cluster_problems", "0x30", "1x30"),
    "QueueStalled": ("wirehare_queue_oldest_message_age_seconds", "60x30", "1000x30"),
}


def rule_test(series, *firing):
    return {"interval": "1m",
            "input_series": [{"series": name, "values": values} for name, values in series.items()],
            "promql_expr_test": [{
                "expr": 'count by (alertname) (ALERTS{alertstate="firing"})', "eval_time": "25m",
                "exp_samples": [{"labels": f'{{alertname="Wirehare{name}"}}', "value": 1}
                                for name in firing]}]}


@case
def each_alert_fires_for_its_symptom_alone(t):
    equal(re.findall(r"alert: Wirehare(\w+)", RULES.read_text()), list(SYMPTOMS))
    tests = [rule_test({'wirehare_queue_oldest_message_age_seconds{queue="log"}': "1000x30",
                        'rabbitmq_detailed_queue_info{queue="log",'
                        'queue_type="rabbit_stream_queue"}': "1x30"})]
    for name, (series, healthy, bad, *others) in SYMPTOMS.items():
        limits = dict.fromkeys(others, "100x30")
        tests += [rule_test({series: healthy} | limits), rule_test({series: bad} | limits, name)]
    path = t.scratch_path("yml")
    path.write_text(json.dumps({"rule_files": [str(RULES)], "tests": tests}))
    LOCAL.run(promtool(t.build), "test", "rules", path)


def start_prometheus(t, host, ports):
    """Returns a function that runs a query. The families are those that the guide names."""
    families = re.findall(r"\w+", re.search(r"family: \[(.*?)\]", GUIDE.read_text(), re.DOTALL)[1])
    targets = [{"targets": [f"127.0.0.1:{port}" for port in ports]}]
    path, api = t.scratch_path("yml"), Api(free_port(), login=None, host=host)
    path.write_text(json.dumps({
        "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
        "rule_files": [str(RULES)],
        "scrape_configs": [
            {"job_name": "wirehare", "static_configs": targets},
            {"job_name": "wirehare-queues", "static_configs": targets,
             "metrics_path": "/metrics/detailed", "params": {"family": families},
             "basic_auth": {"username": "guest", "password": "guest"}}]}))
    t.spawn(host, prometheus(t.build), f"--config.file={path}",
            f"--storage.tsdb.path={t.scratch_path('tsdb')}",
            f"--web.listen-address=127.0.0.1:{api.port}").await_text("Server is ready")
    return lambda expression: api.get("v1/query?" + urlencode({"query": expression}))["data"][
        "result"]


def check_queries(query, is_expected, keep_busy=lambda: None):
    """Each query of the dashboard must give data, and each series in the rules must exist."""
    expressions = [target["expr"].replace("$instance", ".*").replace("$__rate_interval", "1m")
                   for panel in json.loads(DASHBOARD.read_text())["panels"]
                   for target in panel.get("targets", [])]
    expressions = list(filter(is_expected, expressions + NAME.findall(RULES.read_text())))
    holds(len(expressions) > 5, "some queries", expressions)

    def without_data():
        keep_busy()
        return [expression for expression in expressions if not query(expression)]

    eventually(without_data, [])


def alerts(query):
    return {series["metric"]["alertname"] for series in query("ALERTS")}


@case
def queries_find_data_of_a_broker_on_a_nic(t):
    monitored = MonitoredBroker(t, "af_packet", "--data-dir", t.scratch_path("data"),
                                "--disk-free-limit", "2M")
    query = start_prometheus(t, monitored.host, [monitored.port])
    channel = t.channel(monitored.broker)
    channel.declare("work")
    declare_stream(channel)
    channel.publish("log")
    take(read(t.channel(monitored.broker), name="reader"), 1)
    blocked = monitored.add_tenant("full")
    monitored.broker.ctl("set_vhost_limits", "-p", "full", '{"max-bytes": 1000}')
    blocked.declare("q")
    blocked.publish_all("q", [bytes(2000)] * 2)

    def work():
        channel.publish("work")
        channel.await_ready("work", 1)
        channel.ack(channel.hold("work")[0].delivery_tag)

    # Only a bond has members, and the cases in nic_failures read that series from one.
    check_queries(query, lambda expression: "_cluster_" not in expression
                  and expression != "wirehare_nic_member_state", work)
    wait_for("the alert", lambda: "WireharePublishersBlocked" in alerts(query))


@case
def queries_find_data_of_a_cluster(t):
    cluster = Cluster(t, "sockets")
    query = start_prometheus(t, LOCAL, [node.http_port for node in cluster.nodes])
    standby = cluster.others(cluster.found())[0]
    Api(standby.http_port, basic("any", "one")).expect(
        200, "GET", "/metrics/per-object", mention='wirehare_cluster_role{role="standby"} 1')
    standby.kill()
    check_queries(query, lambda expression: "_cluster_" in expression)
    wait_for("the alerts", lambda: {"WirehareDown", "WirehareClusterDegraded"} <= alerts(query))
    eventually(lambda: [series["value"][1] for series in
                        query("max(rabbitmq_unreachable_cluster_peers_count)")], ["1"])
