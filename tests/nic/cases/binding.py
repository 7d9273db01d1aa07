"""Moves the NIC from its kernel driver to vfio-pci. These cases run first, in this order."""

from checks import equal, holds
from fixture import TIMEOUT_SECONDS
from guest import PCI_ADDRESS
from guest_broker import all_options
from harness import case

OPTIONS = all_options("")


@case
def doctor_finds_the_binding_and_the_huge_pages(t):
    errors = t.doctor()
    equal(list(errors), ["binding", "huge pages"])
    # The broker gets only the pages that the doctor asks for, so every later case checks that they
    # are enough.
    t.guest.run_all(errors["huge pages"])


@case
def start_on_a_card_with_a_kernel_driver_says_how_to_bind_it(t):
    status, output = t.guest.attempt(f"wirehare {OPTIONS}")
    equal(status, 1)
    for mention in (f"{PCI_ADDRESS} is bound to", "vfio-pci", "wirehare doctor"):
        holds(mention in output, f"a mention of {mention}", output)


@case
def doctor_passes_once_its_commands_have_been_run(t):
    t.fix_with_doctor(["binding"])


@case
def user_who_may_lock_too_little_memory_is_refused(t):
    """DPDK itself would start, but the NIC could not reach its buffers by DMA."""
    t.fix_with_doctor(["access"], user="wirehare")
    status, output = t.guest.attempt(
        f"ulimit -l 8192; su wirehare -c 'timeout {TIMEOUT_SECONDS:.0f} wirehare {OPTIONS}'")
    holds(status == 1 and "LimitMEMLOCK" in output, "a refusal that names the limit", output)
