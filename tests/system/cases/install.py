"""What meson install installs. tests/system/check-package does the same for the Debian package."""

import re

from checks import equal, holds
from fixture import LOCAL, SOURCE
from harness import case
from service import USER, Service, unit_setting
from work_queue_demo import WorkQueueDemo, pika_client


def install(t, root):
    LOCAL.run("meson", "install", "-C", t.build, "--no-rebuild", "--destdir", root)


@case
def installed_service_runs_the_demo(t):
    root = t.scratch_path("root")
    install(t, root)
    equal(sorted(page.name for page in root.glob("**/man/man?/*")),
          ["wirehare-ctl.1", "wirehare-perf.1", "wirehare.1", "wirehare.conf.5"])
    equal([file.name for file in root.glob("**/bash-completion/completions/*")], ["wirehare-ctl"])
    equal(unit_setting(*root.glob("**/wirehare.service"), "Type"), "notify")

    service = Service.start(t, root)
    broker = service.broker
    service.await_notification("READY=1")
    WorkQueueDemo(t, broker, pika_client(t)).run()

    holds("disk_free" in "".join(broker.status()), "a store", broker.status())
    listening = broker.client.run("ss", "--listening", "--tcp", "--numeric", "--no-header")
    equal([line.split()[3] for line in listening.splitlines()], ["127.0.0.1:5672"])
    *enter, ctl = broker.ctl_command
    LOCAL.run(*enter, "--setuid", USER, "--setgid", USER, ctl, "status")
    broker.process.stop()
    service.await_notification("STOPPING=1")

    configuration, = root.glob("**/etc/wirehare/wirehare.conf")
    configuration.write_text("heartbeat = 7\n")
    install(t, root)
    equal(configuration.read_text(), "heartbeat = 7\n")


@case
def package_has_the_version_of_the_programs(t):
    version = LOCAL.run(t.build / "wirehare", "--version").split()[1]
    equal(re.match(r"wirehare \((.*?)\)", (SOURCE / "debian/changelog").read_text())[1], version)


@case(program=["wirehare", "wirehare-ctl", "wirehare-perf"])
def man_page_has_each_option_and_command(t, program):
    usage = LOCAL.run(t.build / program, "--help")
    page = re.sub(r"\\f.", "", (t.build / f"docs/man/{program}.1").read_text()).replace("\\-", "-")
    headings = " ".join(re.findall(r"^\.TP\n(.*)", page, re.MULTILINE))
    names = re.findall(r"^ +(?:-\w+, )?(--[\w-]+)", usage, re.MULTILINE)
    names += re.findall(r"^  (\w+)", usage, re.MULTILINE)
    holds(len(names) > 20, "the options of --help", names)
    equal(set(names) - set(re.findall(r"[\w-]+", headings)), set())
