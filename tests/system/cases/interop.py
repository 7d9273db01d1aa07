"""The work-queue demo and the scenarios of tests/interop, with standard clients."""

from checks import equal
from fixture import DPDK_SETUPS, LOCAL
from harness import case
from work_queue_demo import INTEROP, WorkQueueDemo, java_client, java_program, pika_client

SCENARIOS = ["work", "topic", "rpc", "confirms"]


def go_scenarios(t):
    program = t.scratch / "scenarios"
    LOCAL.run("env", "GO111MODULE=off", "GOPATH=/usr/share/gocode", f"GOCACHE={t.build}/go-cache",
              "go", "build", "-o", program, INTEROP / "scenarios.go")
    return [program]


# Each function returns the command for a library's program, and first compiles it if need be.
CLIENTS = {
    "pika": lambda t: [INTEROP / "scenarios.py"],
    "aioamqp": lambda t: [INTEROP / "scenarios_aioamqp.py"],
    "java": lambda t: java_program(t, "Scenarios"),
    "amqp091-go": go_scenarios,
    "amqplib": lambda t: ["env", f"NODE_PATH={t.build}/npm/node_modules",
                          "node", INTEROP / "scenarios.js"],
    "bunny": lambda t: ["/usr/bin/ruby", INTEROP / "scenarios.rb"],
    "php-amqplib": lambda t: ["/usr/bin/php", INTEROP / "scenarios.php"],
    "anyevent-rabbitmq": lambda t: ["/usr/bin/perl", INTEROP / "scenarios.pl"],
    "librabbitmq": lambda t: [t.build / "tests/interop/scenarios"],
}


@case(client=list(CLIENTS), setup=DPDK_SETUPS)
def scenarios(t, client, setup):
    command = CLIENTS[client](t)
    broker = t.serve(setup)
    output = broker.client.run(*command, *broker.address, *SCENARIOS)
    equal(output.splitlines(), [f"{name} passed" for name in SCENARIOS])


@case(setup=["sockets", *DPDK_SETUPS])
def demo_with_pika(t, setup):
    WorkQueueDemo(t, t.serve(setup), pika_client(t)).run()


@case(setup=DPDK_SETUPS)
def demo_with_java(t, setup):
    WorkQueueDemo(t, t.serve(setup), java_client(t)).run()
