"""Moves both cards from their kernel driver to vfio-pci. This case runs first."""

from bonded_guest import options
from harness import case


@case
def doctor_binds_both_cards(t):
    """LACP needs the most huge pages, and the guest gets only those that the doctor asks for."""
    t.fix_with_doctor(["binding", "huge pages"], options("lacp"))
