//! The settings of each program on the node.

use std::{path::Path, process::Command};

use anyhow::Result;
use serde_json::json;

use super::{ADDRESS, CNI_PLUGINS, IDLE_IMAGE, Node};
use crate::tools;

const POD_RANGE: &str = "10.88.0.0/24";

impl Node {
    pub(super) fn start_containerd(&self) -> Result<()> {
        let sandbox = self.plane.sandbox();
        let network = json!({"cniVersion": "1.0.0", "name": "pods", "plugins": [{
            "type": "bridge",
            "bridge": "cni0",
            "hairpinMode": true,
            "ipam": {
                "type": "host-local",
                "ranges": [[{"subnet": POD_RANGE, "gateway": ADDRESS}]],
                "routes": [{"dst": "0.0.0.0/0", "gw": ADDRESS}],
            },
        }]});
        sandbox.write("cni/pods.conflist", network.to_string())?;
        let networks = sandbox.state("cni");
        let config = format!(
            r#"version = 2
disabled_plugins = ["io.containerd.internal.v1.opt"]
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "{IDLE_IMAGE}"
restrict_oom_score_adj = true
disable_apparmor = true
cni = {{ bin_dir = "{CNI_PLUGINS}", conf_dir = {networks:?} }}
"#
        );
        let mut command = Command::new("containerd");
        command
            .arg("--config")
            .arg(sandbox.write("containerd.toml", config)?);
        sandbox.spawn("containerd", &mut command).map(drop)
    }

    pub(super) async fn start_kubernetes(&self) -> Result<()> {
        let sandbox = self.plane.sandbox();
        let config = json!({
            "apiVersion": "kubelet.config.k8s.io/v1beta1",
            "kind": "KubeletConfiguration",
            "containerRuntimeEndpoint": "unix:///run/containerd/containerd.sock",
            // Nothing outside the namespaces can reach it.
            "authentication": {"anonymous": {"enabled": true}, "webhook": {"enabled": false}},
            "authorization": {"mode": "AlwaysAllow"},
            "cgroupDriver": "cgroupfs",
            "cgroupsPerQOS": false,
            "enforceNodeAllocatable": [],
            "failSwapOn": false,
            "localStorageCapacityIsolation": false,
            "evictionHard": {"memory.available": "0%", "nodefs.available": "0%"},
            "imageGCHighThresholdPercent": 100,
            "clusterDNS": [ADDRESS],
            "clusterDomain": "cluster.local",
            "resolvConf": "",
            "podLogsDir": sandbox.state("pods"),
            "volumePluginDir": "/run/volume-plugins",
        });
        let config = sandbox.write("kubelet.json", config.to_string())?;
        let kubelet = [
            format!("--config={}", config.display()),
            format!("--node-ip={ADDRESS}"),
        ];
        let scheduler = ["--secure-port=0", "--leader-elect=false"].map(String::from);
        let proxy = [
            &format!("--cluster-cidr={POD_RANGE}"),
            "--iptables-min-sync-period=0s",
            // These would change the whole machine's settings.
            "--conntrack-max-per-core=0",
            "--conntrack-tcp-timeout-established=0",
            "--conntrack-tcp-timeout-close-wait=0",
        ];
        for (name, tool, args) in [
            ("kubelet", tools::KUBELET, &kubelet[..]),
            ("kube-scheduler", tools::KUBE_SCHEDULER, &scheduler),
            ("kube-proxy", tools::KUBE_PROXY, &proxy.map(String::from)),
        ] {
            let mut command = tool.command().await?;
            let kubeconfig = self.plane.kubeconfig_for(name)?;
            command.arg("--kubeconfig").arg(kubeconfig).args(args);
            sandbox.spawn(name, &mut command)?;
        }
        self.start_dns(&self.plane.kubeconfig_for("coredns")?).await
    }

    async fn start_dns(&self, kubeconfig: &Path) -> Result<()> {
        let kubeconfig = kubeconfig.display();
        let zone = format!("kubernetes cluster.local {{\n kubeconfig {kubeconfig} shoal\n}}");
        let sandbox = self.plane.sandbox();
        let config = sandbox.write("Corefile", format!(".:53 {{\n errors\n {zone}\n}}\n"))?;
        let mut command = tools::COREDNS.command().await?;
        sandbox.spawn("coredns", command.arg("-conf").arg(config))?;
        Ok(())
    }
}
