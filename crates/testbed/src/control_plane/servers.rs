//! The command line of each server in the control plane.

use std::{net::SocketAddr, process::Command};

use anyhow::Result;
use rcgen::KeyPair;

use super::{
    API_SERVER, CONTROLLER_MANAGER, ControlPlane, ETCD, FRONT_PROXY_NAME, SERVICE_RANGE, audit,
};
use crate::{Process, tools};

const CONTROLLERS: &str = "horizontalpodautoscaling,deployment,replicaset,statefulset,job,\
                           garbagecollector,namespace,serviceaccount";

impl ControlPlane {
    pub(super) fn start_etcd(&self, mut command: Command, address: SocketAddr) -> Result<Process> {
        let peer = self.sandbox.free_address()?;
        command
            .arg("--data-dir")
            .arg(self.sandbox.state(ETCD))
            .args([
                format!("--listen-client-urls=http://{address}"),
                format!("--advertise-client-urls=http://{address}"),
                format!("--listen-peer-urls=http://{peer}"),
                format!("--initial-advertise-peer-urls=http://{peer}"),
                format!("--initial-cluster=default=http://{peer}"),
                format!("--quota-backend-bytes={}", 8_u64 << 30),
            ])
            // A lone member has nobody to wait for, and its data is thrown away.
            .args(["--heartbeat-interval=20", "--election-timeout=200"])
            .args(["--unsafe-no-fsync", "--logger=zap"]);
        self.sandbox.spawn(ETCD, &mut command)
    }

    pub(super) fn start_api_server(
        &self,
        mut command: Command,
        etcd: SocketAddr,
    ) -> Result<Process> {
        match self.node {
            // A node has a network namespace of its own.
            Some(node) => command.args([
                "--bind-address=0.0.0.0",
                &format!("--advertise-address={node}"),
                "--kubelet-preferred-address-types=InternalIP",
                "--enable-admission-plugins=OwnerReferencesPermissionEnforcement",
            ]),
            None => command.args([
                "--bind-address=127.0.0.1",
                "--advertise-address=127.0.0.1",
                // Endpoints may not be loopback addresses.
                "--endpoint-reconciler-type=none",
            ]),
        };
        command.args([
            &format!("--etcd-servers=http://{etcd}"),
            &format!("--secure-port={}", self.address.port()),
            &format!("--service-cluster-ip-range={SERVICE_RANGE}"),
            "--authorization-mode=RBAC",
            "--service-account-issuer=https://kubernetes.default.svc",
            &format!("--requestheader-allowed-names={FRONT_PROXY_NAME}"),
            "--requestheader-username-headers=X-Remote-User",
            "--requestheader-group-headers=X-Remote-Group",
            "--requestheader-extra-headers-prefix=X-Remote-Extra-",
        ]);

        let (cluster, front_proxy) = (&self.authorities.cluster, &self.authorities.front_proxy);
        let serving = cluster.server(API_SERVER, &["localhost", "127.0.0.1", "10.96.0.1"])?;
        let proxy = front_proxy.client(FRONT_PROXY_NAME, None)?;
        let tokens = KeyPair::generate()?;
        let mut files = vec![
            ("tls-cert-file", serving.certificate),
            ("tls-private-key-file", serving.key),
            ("client-ca-file", cluster.certificate()),
            ("requestheader-client-ca-file", front_proxy.certificate()),
            ("proxy-client-cert-file", proxy.certificate),
            ("proxy-client-key-file", proxy.key),
            ("service-account-key-file", tokens.public_key_pem()),
            ("service-account-signing-key-file", tokens.serialize_pem()),
        ];
        if let Some(log) = &self.audit_log {
            files.push(("audit-policy-file", audit::POLICY.to_owned()));
            command
                .args(["--audit-log-maxsize=1024", "--audit-log-maxbackup=1"])
                .arg("--audit-log-path")
                .arg(log);
        }
        for (flag, contents) in files {
            let name = format!("{API_SERVER}/{flag}");
            let path = self.sandbox.write(&name, contents)?;
            command.arg(format!("--{flag}")).arg(path);
        }
        self.sandbox.spawn(API_SERVER, &mut command)
    }

    pub(super) fn start_quick_controllers(&self, mut command: Command) -> Result<Process> {
        command.args([
            "--horizontal-pod-autoscaler-sync-period=2s",
            "--horizontal-pod-autoscaler-downscale-stabilization=5s",
            // The default of 20 a second would not get round a few dozen HPAs in one sync.
            "--kube-api-qps=500",
            "--kube-api-burst=1000",
        ]);
        self.start_controllers(command, self.node.map_or(CONTROLLERS, |_| "*"))
    }

    /// Starts the HPA controller with Kubernetes' default flags, unless the controllers run already.
    pub async fn ensure_hpa_controller(&self) -> Result<()> {
        if self.process(CONTROLLER_MANAGER).is_err() {
            let command = tools::KUBE_CONTROLLER_MANAGER.command().await?;
            self.start_controllers(command, "horizontalpodautoscaling")?;
        }
        Ok(())
    }

    fn start_controllers(&self, mut command: Command, controllers: &str) -> Result<Process> {
        command
            .arg("--kubeconfig")
            .arg(self.kubeconfig_for(CONTROLLER_MANAGER)?)
            .arg(format!("--controllers={controllers}"))
            .args(["--secure-port=0", "--leader-elect=false"]);
        self.sandbox.spawn(CONTROLLER_MANAGER, &mut command)
    }
}
