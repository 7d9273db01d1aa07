"""The work-queue demo: a message is ready, then unacknowledged, then gone once acknowledged.

./dev demo and the tests both run it. Every publisher and worker is a process that runs one of the
programs in tests/interop, and workers are killed with SIGKILL.
"""

import re

from fixture import LOCAL, SOURCE, FixtureError, wait_for

INTEROP = SOURCE / "tests/interop"
JARS = [f"/usr/share/java/{name}.jar" for name in ("amqp-client", "slf4j-api", "slf4j-nop")]
# With these options the JVM starts sooner, and leaves no directory in /tmp.
JVM_OPTIONS = ["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-XX:-UsePerfData"]


def pika_client(_fixture):
    return [INTEROP / "pika_client.py"]


def java_program(fixture, name):
    """Compiles a Java program of tests/interop, and returns the command that runs it."""
    class_path = ":".join([*JARS, str(fixture.scratch)])
    LOCAL.run("javac", *(f"-J{option}" for option in JVM_OPTIONS), "-cp", class_path,
              "-d", fixture.scratch, INTEROP / f"{name}.java")
    return ["java", *JVM_OPTIONS, "-cp", class_path, name]


def java_client(fixture):
    return java_program(fixture, "JavaClient")


def fresh(*span):
    return [(number, "fresh") for number in range(*span)]


def redelivered(*span):
    return [(number, "redelivered") for number in range(*span)]


def received(worker):
    return [(int(number), flag) for number, flag
            in re.findall(r"^(\d+) (fresh|redelivered)\n", worker.log(), re.MULTILINE)]


class WorkQueueDemo:
    def __init__(self, fixture, broker, client, narrate=lambda line: None):
        self.fixture, self.broker, self.narrate = fixture, broker, narrate
        self.client = [*client, *broker.address]
        self.queue = None

    def run(self):
        self.auto_ack()
        self.round_robin()
        self.manual_ack()
        self.prefetch()

    def auto_ack(self):
        self.begin("auto-ack", "An auto-ack worker takes messages for good")
        self.publish(100)
        self.step("100 are published", 0, 100)
        first = self.worker("auto")
        self.expect(first, fresh(1, 101))
        self.step("a worker takes them all", 0, 0)
        second = self.worker("auto")
        self.expect(second, [])
        self.step("a second worker gets none", 0, 0)
        self.kill(first, survivors=1)
        self.step("the first is killed: they are gone", 0, 0)
        self.publish(1, first=101)
        self.expect(second, fresh(101, 102))
        self.step("the second gets the next one published, and no other", 0, 0)
        self.kill(second)

    def round_robin(self):
        self.begin("round-robin", "Waiting workers take turns")
        workers = [self.worker("auto"), self.worker("auto")]
        self.step("two workers wait", 0, 0)
        self.publish(100)
        wait_for("the workers' deliveries", lambda: sorted(map(received, workers)),
                 [fresh(1, 101, 2), fresh(2, 101, 2)])
        self.step("100 are published: one gets the 50 odd, one the 50 even", 0, 0)
        self.kill(*workers)

    def manual_ack(self):
        self.begin("manual-ack", "What a dead worker had not acknowledged comes back")
        self.publish(100)
        self.step("100 are published", 0, 100)
        worker = self.worker("manual")
        self.expect(worker, fresh(1, 101))
        self.step("a worker without a prefetch limit holds them all", 100, 0)
        worker.popen.stdin.write(b"15\n")
        worker.popen.stdin.flush()
        self.step("it acknowledges 15", 85, 0)
        self.kill(worker)
        self.step("it is killed", 0, 85)
        successor = self.worker("auto")
        self.expect(successor, redelivered(16, 101))
        self.step("the next worker gets 16 to 100, in order, as redelivered", 0, 0)
        self.kill(successor)

    def prefetch(self):
        self.begin("prefetch", "With prefetch 1, a worker holds one message at a time")
        self.publish(100)
        self.step("100 are published", 0, 100)
        first = self.worker("manual", prefetch=1)
        self.step("one worker holds 1", 1, 99)
        second = self.worker("manual", prefetch=1)
        self.step("two workers hold 2", 2, 98)
        self.expect(first, fresh(1, 2))
        self.expect(second, fresh(2, 3))
        self.kill(first, second)
        self.step("both are killed", 0, 100)

    def begin(self, queue, title):
        self.queue = queue
        self.narrate(f"\n{title:<62}{'unacked':>8}{'ready':>7}")

    def step(self, what, unacknowledged, ready):
        self.broker.await_counts(self.queue, unacknowledged, ready)
        self.narrate(f"  {what:<60}{unacknowledged:>8}{ready:>7}")

    def publish(self, count, first=1):
        self.broker.client.run(*self.client, self.queue, "publish", first, count)

    def worker(self, acks, prefetch=0):
        worker = self.fixture.spawn(self.broker.client, *self.client, self.queue, "consume", acks,
                                    prefetch)
        worker.await_word("consuming")
        return worker

    def expect(self, worker, deliveries):
        try:
            wait_for("deliveries", lambda: received(worker), deliveries)
        except FixtureError:
            raise worker.failure(f"should have received {deliveries}") from None

    def kill(self, *workers, survivors=0):
        for worker in workers:
            if worker.popen.poll() is not None:
                raise worker.failure("ended by itself")
            worker.kill()
        wait_for("consumers", lambda: len(self.broker.rows("list_consumers")), survivors)
