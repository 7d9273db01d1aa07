"""A few rounds of ./dev chaos, chosen to cover the faults that no other case makes under load."""

from chaos_runner import Chaos
from harness import case


@case
def faults_under_load_lose_no_confirmed_message(t):
    chaos = Chaos(t, seed=1, rate=400)
    try:
        chaos.start()
        for names in (["kill"], ["one_way_partition"], ["switchover", "wipe_disk"],
                      ["kill_etcd_member", "pause"], ["wipe_etcd", "kill_all"]):
            chaos.play(names)
        chaos.finish()
    except Exception as error:
        error.add_note("\n".join(chaos.journal))
        raise
