"""YARN: a ResourceManager and one NodeManager."""

from llmdyno.cluster import hdfs
from llmdyno.cluster.daemon import Daemon, listens, page, xml
from llmdyno.cluster.site import HOST, Site

# What YARN may promise, which is more than small jobs use: four of them, and a sweep's workers.
_MEMORY_MB = 16384
_CORES = 32
_SERVER = "org.apache.hadoop.yarn.server"
_QUEUES = {
    "yarn.scheduler.capacity.root.queues": "default",
    "yarn.scheduler.capacity.root.default.capacity": 100,
    # At the usual tenth, a second application would wait for ever.
    "yarn.scheduler.capacity.maximum-am-resource-percent": 0.5,
    "yarn.scheduler.capacity.node-locality-delay": -1,
}
_SPARK = {
    "LLMDYNO_SPARK_MASTER": "yarn",
    "LLMDYNO_SPARK_EXECUTORS": "1",
    "LLMDYNO_SPARK_EXECUTOR_CORES": "2",
    "LLMDYNO_SPARK_EXECUTOR_MEMORY": "1g",
    "LLMDYNO_SPARK_DRIVER_MEMORY": "1g",
    "SPARK_LOCAL_IP": HOST,
}


def client_files(site: Site) -> dict[str, str]:
    return {"yarn-site.xml": xml(_client(site))}


def daemons(site: Site) -> list[Daemon]:
    """The NodeManager is ready only once it can be given containers."""
    files = {**hdfs.client_files(site), "yarn-site.xml": xml(_client(site) | _servers(site))}
    web = site.address("resourcemanager", "web")

    def takes_containers() -> bool:
        metrics = page(web, "/ws/v1/cluster/metrics").get("clusterMetrics", {})
        return bool(metrics.get("activeNodes")) and listens(site.port("nodemanager"))

    return [
        Daemon(
            name="resourcemanager",
            jars="hadoop",
            main=f"{_SERVER}.resourcemanager.ResourceManager",
            heap_mb=256,
            files={**files, "capacity-scheduler.xml": xml(_QUEUES)},
            ready=lambda: listens(site.port("resourcemanager")),
            exports=_SPARK,
        ),
        Daemon(
            name="nodemanager",
            jars="hadoop",
            main=f"{_SERVER}.nodemanager.NodeManager",
            heap_mb=256,
            files=files,
            ready=takes_containers,
        ),
    ]


def _client(site: Site) -> dict[str, object]:
    return {
        "yarn.resourcemanager.hostname": HOST,
        "yarn.resourcemanager.address": site.address("resourcemanager"),
        **{
            f"yarn.resourcemanager.{purpose}.address": site.address("resourcemanager", purpose)
            for purpose in ("scheduler", "resource-tracker", "admin")
        },
        "yarn.resourcemanager.webapp.address": site.address("resourcemanager", "web"),
        "yarn.resourcemanager.connect.retry-interval.ms": 1000,
        # A job on a cluster that is down says so in a minute, not in fifteen.
        "yarn.resourcemanager.connect.max-wait.ms": 60_000,
        "ipc.client.connect.max.retries": 1,
    }


def _servers(site: Site) -> dict[str, object]:
    folder = site.folder / "nodemanager"
    return {
        "yarn.resourcemanager.connect.max-wait.ms": -1,
        "yarn.resourcemanager.client.thread-count": 4,
        "yarn.resourcemanager.scheduler.client.thread-count": 4,
        "yarn.resourcemanager.resource-tracker.client.thread-count": 2,
        "yarn.resourcemanager.max-completed-applications": 100,
        # By default all of a user's clusters share one in /tmp, and two that start together break each other.
        "yarn.node-attribute.fs-store.root-dir": f"file://{site.folder}/resourcemanager/attributes",
        # A page in a browser can reach loopback, and must not be able to run a command.
        "yarn.webapp.enable-rest-app-submissions": False,
        "yarn.scheduler.minimum-allocation-mb": 128,
        "yarn.scheduler.maximum-allocation-mb": _MEMORY_MB,
        "yarn.scheduler.maximum-allocation-vcores": _CORES,
        "yarn.nodemanager.hostname": HOST,
        "yarn.nodemanager.bind-host": HOST,
        "yarn.nodemanager.address": site.address("nodemanager"),
        "yarn.nodemanager.localizer.address": site.address("nodemanager", "localizer"),
        "yarn.nodemanager.webapp.address": site.address("nodemanager", "web"),
        "yarn.nodemanager.local-dirs": folder / "data",
        "yarn.nodemanager.log-dirs": site.folder / "logs" / "containers",
        "yarn.nodemanager.localizer.cache.target-size-mb": 2048,
        "yarn.nodemanager.resource.memory-mb": _MEMORY_MB,
        "yarn.nodemanager.resource.cpu-vcores": _CORES,
        "yarn.nodemanager.container-manager.thread-count": 4,
        # A workstation's disk is often over 90% full, where YARN would take the only node out of use.
        "yarn.nodemanager.disk-health-checker.max-disk-utilization-per-disk-percentage": 100,
        # Watching containers means reading all of /proc every three seconds.
        "yarn.nodemanager.container-monitor.enabled": False,
        "yarn.nodemanager.pmem-check-enabled": False,
        "yarn.nodemanager.vmem-check-enabled": False,
        "yarn.nodemanager.resource-monitor.interval-ms": 0,
    }
