"""The conformance suite, in every set-up."""

from pathlib import Path

import harness
from fixture import MULTICORE
from harness import case

RUNNER = Path(harness.__file__).with_name("run")
GROUPS = sorted(path.stem for path in RUNNER.with_name("cases").glob("*.py"))
NEED_A_STORE = {"quorum"}


def conforms(broker, *options):
    host, port = broker.address
    broker.client.run(RUNNER, "--host", host, "--port", port, *options, timeout=300)


@case(setup=["sockets", "af_packet"])
def every_case_passes(t, setup):
    conforms(t.serve(setup, "--data-dir", t.scratch_path("data")))


@case(setup=[MULTICORE, "af_xdp"])
def cases_pass_in_memory(t, setup):
    conforms(t.serve(setup), *(f"--group={name}" for name in GROUPS if name not in NEED_A_STORE))
