"""The conformance suite, in every set-up."""

from pathlib import Path

import harness
from harness import case
from rig import SETUPS

GROUPS = ["lifecycle", "connection", "framing"]
RUNNER = Path(harness.__file__).with_name("run")


@case(setup=SETUPS)
def groups_pass(t, setup):
    broker = t.serve(setup)
    host, port = broker.address
    broker.client.run(RUNNER, "--host", host, "--port", port, "--group", *GROUPS, timeout=300)
