"""The work-queue story, with standard clients."""

from harness import case
from rig import DPDK_SETUPS
from story import Story, java_client, pika_client


@case(setup=["sockets", *DPDK_SETUPS])
def story_with_pika(t, setup):
    Story(t, t.serve(setup), pika_client(t)).play()


@case(setup=DPDK_SETUPS)
def story_with_java(t, setup):
    Story(t, t.serve(setup), java_client(t)).play()
