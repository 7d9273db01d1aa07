"""Runs the stateful sets of debian/container/kubernetes as a kubelet would, as far as those
manifests need it. Each pod has a network namespace, and a hosts file stands in for DNS."""

import contextlib
import http.client
import os
import re
import socket

import yaml

from cluster_network import PEER_BRIDGE, ClusterNetwork
from container import Container
from fixture import TIMEOUT_SECONDS
from image import FOLDER, image

STAGES = {"wirehare": "wirehare", "wirehare-etcd": "etcd"}  # by the name of the image
CLIENT_IP = "198.51.100.254"


def size_bytes(text):
    return int(text[:-2]) << {"Mi": 20, "Gi": 30}[text[-2:]]


class Pod:
    def __init__(self, namespace, name, stateful_set):
        self.namespace, self.name = namespace, name
        self.labels = stateful_set["template"]["metadata"]["labels"]
        self.spec = stateful_set["template"]["spec"]
        self.template, = self.spec["containers"]
        self.subdomain = stateful_set["serviceName"]
        self.gid = self.spec["securityContext"]["fsGroup"]
        self.volumes = {claim["metadata"]["name"]: self._directory({}, 0o2775)
                        for claim in stateful_set["volumeClaimTemplates"]}
        self.volumes |= {volume["name"]: self._project(volume)
                         for volume in self.spec.get("volumes", [])}
        self.ip = self.container = None

    def _directory(self, files, mode, file_mode=0o644):
        """As with a kubelet, each file is a link into a hidden directory."""
        directory = self.namespace.t.scratch_path("volume")
        directory.mkdir()
        for name, text in files.items():
            (directory / "..data").mkdir(exist_ok=True)
            (directory / "..data" / name).write_text(text)
            (directory / name).symlink_to(f"..data/{name}")
        for path in (directory, *directory.iterdir()):
            os.chown(path, 0, self.gid)
            path.chmod(mode if path.is_dir() else file_mode)
        return directory

    def _project(self, volume):
        if "configMap" in volume:
            return self._directory(
                self.namespace.find("ConfigMap")[volume["configMap"]["name"]]["data"], 0o755)
        source = volume["secret"]
        secret = self.namespace.secrets[source["secretName"]]
        return self._directory({item["path"]: secret[item["key"]] for item in source["items"]},
                               0o755, source["defaultMode"])

    def _value(self, source):
        if "fieldRef" in source:
            return {"metadata.name": self.name}[source["fieldRef"]["fieldPath"]]
        return self.namespace.secrets[source["secretKeyRef"]["name"]][source["secretKeyRef"]["key"]]

    def start(self):
        """Each pod of this name gets a new address, which DNS learns only afterwards."""
        host, self.ip = self.namespace.network.add_place()
        template = self.template
        environment = {each["name"]: self._value(each["valueFrom"]) for each in template["env"]}
        arguments = [re.sub(r"\$\((\w+)\)", lambda found: environment[found[1]], word)
                     for word in template.get("args", [])]
        volumes = {mount["mountPath"]: self.volumes[mount["name"]]
                   for mount in template["volumeMounts"]}
        self.container = Container(
            self.namespace.t, self.namespace.images[template["image"]], host, *arguments,
            name=self.name, environment=environment, extra_gids=[self.gid],
            volumes=volumes | {"/etc/hosts": self.namespace.hosts},
            memory_bytes=size_bytes(template["resources"]["limits"]["memory"]))
        self.namespace.publish_names()

    def port(self, name):
        return {port["name"]: port["containerPort"] for port in self.template["ports"]}[name]

    def _perform(self, action):
        if "exec" in action:
            return self.container.execute(*action["exec"]["command"]).returncode == 0
        if "tcpSocket" in action:
            socket.create_connection((self.ip, self.port(action["tcpSocket"]["port"]))).close()
            return True
        with contextlib.closing(http.client.HTTPConnection(
                self.ip, self.port(action["httpGet"]["port"]), TIMEOUT_SECONDS)) as connection:
            connection.request("GET", action["httpGet"]["path"])
            return connection.getresponse().status == 200

    def passes(self, probe):
        with self.namespace.network.client.entered(), contextlib.suppress(OSError):
            return self.container is not None and self._perform(self.template[f"{probe}Probe"])
        return False

    def stop_hook(self):
        return self.template["lifecycle"]["preStop"]["exec"]["command"]

    def stop(self):
        container, self.container = self.container, None
        return container.stop()


class Namespace:
    """Applies the files. `secrets` has the keys and values of each secret."""

    def __init__(self, t, files, secrets):
        self.t, self.secrets = t, secrets
        self.objects = [each for name in files
                        for each in yaml.safe_load_all((FOLDER / "kubernetes" / name).read_text())]
        self.network = ClusterNetwork(t, offloads=True)
        self.network.client.add_address(PEER_BRIDGE, CLIENT_IP)
        self.pods = [Pod(self, f"{name}-{number}", each["spec"])
                     for name, each in self.find("StatefulSet").items()
                     for number in range(each["spec"]["replicas"])]
        self.images = {name: image(t, STAGES[name.partition(":")[0]])
                       for name in {pod.template["image"] for pod in self.pods}}
        self.hosts = t.scratch_path("hosts")
        self.hosts.touch()
        self.hosts.chmod(0o644)
        for pod in self.pods:
            pod.start()

    def publish_names(self):
        self.hosts.write_text("".join(f"{pod.ip} {pod.name}.{pod.subdomain}\n" for pod in self.pods
                                      if pod.ip and self._has_name(pod)))

    def find(self, kind):
        return {each["metadata"]["name"]: each for each in self.objects if each["kind"] == kind}

    def selected(self, service):
        selector = self.find("Service")[service]["spec"]["selector"]
        return [pod for pod in self.pods if selector.items() <= pod.labels.items()]

    def _has_name(self, pod):
        """Whether DNS knows the pod before it is ready."""
        service = self.find("Service")[pod.subdomain]["spec"]
        return (pod in self.selected(pod.subdomain) and service.get("clusterIP") == "None"
                and service.get("publishNotReadyAddresses"))

    def endpoints(self, service):
        return [pod for pod in self.selected(service) if pod.passes("readiness")]

    def port(self, service, name):
        ports = self.find("Service")[service]["spec"]["ports"]
        return {port["name"]: port["port"] for port in ports}[name]
