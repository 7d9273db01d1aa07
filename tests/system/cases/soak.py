"""A few seconds of ./dev soak, which is too short to show growth."""

from harness import case
from soak_runner import Soak


@case
def killed_clients_lose_no_confirmed_message(t):
    soak = Soak(t, kills_per_second=4)
    soak.run(seconds=3)
    soak.check_messages()
    list(soak.table())
