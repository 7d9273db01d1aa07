"""From a card that the kernel owns to one that is the broker's. These come first, in this order."""

from appliance import all_options
from checks import equal, holds
from guest import PCI_ADDRESS
from harness import case
from rig import PATIENCE_SECONDS

OPTIONS = all_options("")


@case
def doctor_finds_the_binding_and_the_huge_pages(t):
    errors = t.doctor()
    equal(list(errors), ["binding", "huge pages"])
    # The broker gets these pages and no more, so every later case checks the doctor's figure.
    t.guest.run_all(errors["huge pages"])


@case
def start_on_a_card_of_the_kernels_says_how_to_bind_it(t):
    status, output = t.guest.attempt(f"wirehare {OPTIONS}")
    equal(status, 1)
    for words in (f"{PCI_ADDRESS} is bound to", "vfio-pci", "wirehare doctor"):
        holds(words in output, f"a mention of {words}", output)


@case
def doctor_passes_once_its_commands_have_been_run(t):
    t.mend(["binding"])


@case
def user_who_may_lock_too_little_memory_is_refused(t):
    """DPDK itself would start, with a card that cannot reach its buffers."""
    t.mend(["access"], user="wirehare")
    status, output = t.guest.attempt(
        f"ulimit -l 8192; su wirehare -c 'timeout {PATIENCE_SECONDS:.0f} wirehare {OPTIONS}'")
    holds(status == 1 and "LimitMEMLOCK" in output, "a refusal that names the limit", output)
