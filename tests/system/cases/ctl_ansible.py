"""Ansible's own modules for RabbitMQ, with rabbitmqctl as a link to wirehare-ctl. Each module runs
as it does on a managed host: as a program that takes its arguments in JSON."""

import json
import os
import sys

from admin import login_error
from api_client import serve_api
from checks import equal
from debian_files import unpack
from fixture import LOCAL
from harness import case

PACKAGES = "usr/lib/python3/dist-packages"
WANTED = {"ansible-core": ["ansible"],
          "ansible": ["ansible_collections/community/rabbitmq"]}


class Ansible:
    def __init__(self, t, broker):
        homes = {package: t.build / f"unpacked-{package}" for package in WANTED}
        for package, home in homes.items():
            unpack(home, lambda: package, *(f"./{PACKAGES}/{path}" for path in WANTED[package]))
        program, _, admin_socket = broker.ctl_command
        (t.scratch / "rabbitmqctl").symlink_to(program)
        self.environment = os.environ | {
            "PATH": f"{t.scratch}:{os.environ['PATH']}", "no_proxy": "*",
            "WIREHARE_ADMIN_SOCKET": str(admin_socket),
            "PYTHONPATH": ":".join(str(home / PACKAGES) for home in homes.values())}

    def converges(self, module, **arguments):
        """The first run must report a change, and the second none."""
        name = f"ansible_collections.community.rabbitmq.plugins.modules.rabbitmq_{module}"
        runs = [json.loads(LOCAL.run(sys.executable, "-m", name, env=self.environment,
                                     input=json.dumps({"ANSIBLE_MODULE_ARGS": arguments})))
                for _ in range(2)]
        equal((arguments, [run["changed"] for run in runs]), (arguments, [True, False]))


@case
def modules_make_a_change_once(t):
    broker, api = serve_api(t)
    ansible = Ansible(t, broker)
    user = {"user": "ann", "vhost": "shop", "tags": "monitoring,management", "read_priv": ".*",
            "write_priv": r"^ann\.", "update_password": "always",
            "topic_permissions": [{"vhost": "shop", "read_priv": "^a", "write_priv": "^b"}]}
    policy = {"name": "cap", "vhost": "shop", "pattern": r"^q\.", "tags": {"max-length": 5},
              "apply_to": "queues", "priority": "3"}
    binding = {"name": "amq.topic", "destination": "amq.fanout", "destination_type": "exchange",
               "routing_key": "orders.#", "login_host": "127.0.0.1", "login_port": str(api.port)}

    ansible.converges("vhost", name="shop")
    ansible.converges("user", **user, password="first")
    ansible.converges("user", **user, password="second")
    ansible.converges("policy", **policy)
    ansible.converges("binding", **binding)
    ansible.converges("vhost_limits", vhost="shop", max_connections=9, max_queues=8)
    ansible.converges("user_limits", user="ann", max_connections=7, max_channels=6)
    equal(login_error(t, broker, "ann", "shop", password="second"), None)
    equal(broker.ctl("-s", "list_policies", "-p", "shop"),
          'shop\tcap\t^q\\.\tqueues\t{"max-length":5}\t3\n')
    equal(broker.ctl("-s", "list_bindings", "routing_key"), "orders.#\n")

    ansible.converges("binding", **binding, state="absent")
    ansible.converges("policy", **policy, state="absent")
    ansible.converges("user", user="ann", state="absent")
    ansible.converges("vhost", name="shop", state="absent")
    equal([broker.ctl("-s", *line.split())
           for line in ("list_bindings", "list_vhosts", "list_users")],
          ["", "/\n", "guest\t[administrator]\n"])
