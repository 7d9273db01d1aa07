"""The conformance suite, in every set-up."""

from pathlib import Path

import harness
from harness import case
from rig import SETUPS

RUNNER = Path(harness.__file__).with_name("run")


@case(setup=SETUPS)
def every_case_passes(t, setup):
    broker = t.serve(setup)
    host, port = broker.address
    broker.client.run(RUNNER, "--host", host, "--port", port, timeout=300)
