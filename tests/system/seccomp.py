"""Seccomp filters, such as a container's, for the `preexec_fn` of one child."""

import ctypes
import errno
import struct

from checks import equal

IO_URING_CALLS = {"setup": 425, "enter": 426, "register": 427}  # on every architecture
PR_SET_SECCOMP, PR_SET_NO_NEW_PRIVS, SECCOMP_MODE_FILTER = 22, 38, 2
LOAD_WORD, JUMP_IF_EQUAL, RETURN = 0x20, 0x15, 0x06
ALLOW, FAIL = 0x7fff0000, 0x50000
ANSWERS = {"EPERM": FAIL | errno.EPERM, "ENOSYS": FAIL | errno.ENOSYS, "kill": 0x80000000}


def forbidding_io_uring(answer="EPERM", calls=tuple(IO_URING_CALLS)):
    """Returns a function that installs the filter. The defaults match Docker's profile."""
    rules = [(LOAD_WORD, 0, 0, 0)]
    for call in calls:
        rules += [(JUMP_IF_EQUAL, 0, 1, IO_URING_CALLS[call]), (RETURN, 0, 0, ANSWERS[answer])]
    rules.append((RETURN, 0, 0, ALLOW))

    def install():
        code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *rule) for rule in rules))
        program = struct.pack("HP", len(rules), ctypes.addressof(code))
        prctl, zero = ctypes.CDLL(None).prctl, ctypes.c_ulong(0)
        equal(prctl(PR_SET_NO_NEW_PRIVS, ctypes.c_ulong(1), zero, zero, zero), 0)
        equal(prctl(PR_SET_SECCOMP, ctypes.c_ulong(SECCOMP_MODE_FILTER), program), 0)

    return install
