"""wirehare-perf --qualify on a card with real offloads. Its peer runs outside the guest."""

from checks import equal
from fixture import BROKER_IP, TIMEOUT_SECONDS, wait_for
from guest import PCI_ADDRESS, TAP, only_on
from harness import case
from qualify_report import Report, status_of

ROUNDS_MAX = 7


def qualify(t, options, status):
    """An emulated card is far slower than the speed that it reports."""
    t.stop()
    t.guest.run(f"rm -f /tmp/qualified; (wirehare-perf --qualify --nic {PCI_ADDRESS} --address"
                f" {BROKER_IP}/24 --cores 0,0,1 --time 1 --min-mbits 1"
                f" {options}; echo $? >/tmp/qualified) >/tmp/log 2>&1 &")
    peer = t.fixture.spawn(t.guest.client, t.fixture.build / "wirehare-perf", "--qualify",
                           "--card", BROKER_IP)
    peer.popen.wait(ROUNDS_MAX * TIMEOUT_SECONDS)
    wait_for("the report", lambda: t.guest.attempt("test -s /tmp/qualified")[0], 0)
    equal([int(t.guest.run("cat /tmp/qualified")), status_of(peer)], [status, status])
    return Report(t.log())


@case(extent=["whole"])
@only_on("e1000e", "virtio", "virtio-no-rss", "igb")
def card_passes_with_each_offload_on_and_off(t, extent):
    report = qualify(t, f"--timeout {TIMEOUT_SECONDS:.0f}", 0)
    has_rss, has_tso = t.card.steering == "RSS", "TSO" in t.card.offloads
    equal(len(report.verdicts()), 2 + has_rss + len(t.card.offloads))
    first, second = report.verdicts()[:2]
    equal([first["spread"] == "ok", first["TSO, zero-copy"] == "ok"], [has_rss, has_tso])
    equal([second["spread"], second["TSO, zero-copy"]], ["skipped", "skipped"])
    report.says(t.card.driver, "vendor_id=")


@case(extent=["whole"])
@only_on("vmxnet3")
def rss_that_does_not_spread_is_named(t, extent):
    """QEMU's model takes the settings of RSS, and puts every frame in the first queue."""
    report = qualify(t, f"--timeout {TIMEOUT_SECONDS:.0f}", 1)
    report.fails_only(["spread"], [], [], ["spread"], ["spread"], ["spread"])
    report.says("firmware v1", "the card passes with --no-rss.")


@case(extent=["whole"])
@only_on("virtio")
def offload_that_does_not_work_is_named(t, extent):
    """The host drops what the card was to segment."""
    t.guest.host.run("nft", "--file", "-", input=f"""
        table netdev broken {{
            chain tso {{
                type filter hook ingress device {TAP} priority 0
                meta length > 1600 drop
            }}
        }}""")
    report = qualify(t, "--no-rss --no-rx-checksum --no-zero-copy --timeout 10", 1)
    t.guest.host.run("nft", "delete", "table", "netdev", "broken")
    equal([bool(failures) for failures in report.failures()], [True, False, False, False])
    report.says("the card passes with --no-tso.")
