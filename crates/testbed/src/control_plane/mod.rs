//! A real Kubernetes control plane with no node, and with Shoal's CRDs installed.

mod audit;
mod credentials;
mod gate;
mod servers;

use std::{
    fs::File,
    io::Write,
    net::{Ipv4Addr, SocketAddr},
    os::unix::fs::OpenOptionsExt,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Result, ensure};
use k8s_openapi::{
    api::core::v1::ServiceAccount,
    apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition,
};
use kube::{
    Api, Client, Config, ResourceExt,
    config::{KubeConfigOptions, Kubeconfig},
    runtime::{conditions::is_crd_established, wait::Condition},
};
use tokio::net::TcpStream;

pub use self::{
    audit::ApiRequest,
    credentials::{Authorities, FRONT_PROXY_NAME},
    gate::{Gate, Passage},
};
use crate::{
    Identity, Process, Sandbox, tools,
    wait::{self, PATIENCE},
};

/// Members of this group may do anything.
pub(crate) const SUPERUSERS: &str = "system:masters";

pub(crate) const SERVICE_RANGE: &str = "10.96.0.0/16";

const ETCD: &str = "etcd";
const API_SERVER: &str = "kube-apiserver";
const CONTROLLER_MANAGER: &str = "kube-controller-manager";
const STOP_GRACE: Duration = Duration::from_secs(2);

#[derive(Clone, Debug, Default)]
pub struct Options {
    /// Where to keep the kubeconfig, logs and pids. By default, in a temporary folder.
    pub dir: Option<PathBuf>,
    /// Runs kube-controller-manager: the HPA, workloads, garbage collection and namespaces.
    pub controllers: bool,
    /// Records requests, for [`ControlPlane::requests`].
    pub audit_log: bool,
}

/// etcd, kube-apiserver and, if asked for, kube-controller-manager. Dropping it kills them.
pub struct ControlPlane {
    sandbox: Sandbox,
    authorities: Authorities,
    address: SocketAddr,
    admin: Config,
    kubeconfig: PathBuf,
    audit_log: Option<PathBuf>,
    controllers: bool,
    /// Where pods reach the API server, if there is a node.
    node: Option<Ipv4Addr>,
}

impl ControlPlane {
    pub async fn start(options: Options) -> Result<Self> {
        let plane = Self::launch(options).await?;
        plane.sandbox.supervise(plane.controllers_ready()).await?;
        Ok(plane)
    }

    /// Returns once the API is ready, so that the caller's start overlaps the controllers'.
    pub(crate) async fn launch(options: Options) -> Result<Self> {
        let plane = Self::prepare(&options).await?;
        plane.sandbox.supervise(plane.start_servers()).await?;
        Ok(plane)
    }

    /// Like [`launch`](Self::launch), with every controller, and without the CRDs.
    pub(crate) async fn for_node(dir: &Path, node: Ipv4Addr) -> Result<Self> {
        let options = Options {
            dir: Some(dir.into()),
            controllers: true,
            ..Options::default()
        };
        let mut plane = Self::prepare(&options).await?;
        plane.node = Some(node);
        plane.sandbox.supervise(plane.start_servers()).await?;
        Ok(plane)
    }

    async fn prepare(options: &Options) -> Result<Self> {
        let sandbox = match &options.dir {
            Some(dir) => Sandbox::at(dir)?,
            None => Sandbox::temporary()?,
        };
        let authorities = Authorities::new()?;
        let address = sandbox.free_address()?;
        let admin = authorities.cluster.client("admin", Some(SUPERUSERS))?;
        let admin = authorities.kubeconfig(address, &admin);
        let kubeconfig = sandbox.claim("kubeconfig")?;
        File::options()
            .write(true)
            .create_new(true)
            .mode(0o600)
            .open(&kubeconfig)?
            .write_all(admin.as_bytes())?;
        let audit_log = options.audit_log.then(|| sandbox.claim("logs/audit.log"));
        Ok(Self {
            admin: config(&admin).await?,
            audit_log: audit_log.transpose()?,
            controllers: options.controllers,
            node: None,
            sandbox,
            authorities,
            address,
            kubeconfig,
        })
    }

    async fn start_servers(&self) -> Result<()> {
        let etcd = self.sandbox.free_address()?;
        self.start_etcd(tools::ETCD.command().await?, etcd)?;
        // The API server backs off for a second if its first connection is refused.
        wait::until("etcd to listen", PATIENCE, async || {
            Ok(TcpStream::connect(etcd).await?)
        })
        .await?;

        self.start_api_server(tools::KUBE_APISERVER.command().await?, etcd)?;
        let client = self.client()?;
        wait::until("the API server to be ready", PATIENCE, async || {
            let request = axum::http::Request::get("/readyz").body(Vec::new())?;
            Ok(client.request_text(request).await?)
        })
        .await?;

        // Before the controllers, since the garbage collector looks for new kinds only rarely.
        let crds = shoal_api::crds()
            .into_iter()
            .filter(|_| self.node.is_none());
        futures::future::try_join_all(crds.map(|crd| self.install(crd))).await?;
        if self.controllers {
            self.start_quick_controllers(tools::KUBE_CONTROLLER_MANAGER.command().await?)?;
        }
        Ok(())
    }

    pub(crate) async fn controllers_ready(&self) -> Result<()> {
        if self.controllers {
            let accounts = Api::<ServiceAccount>::namespaced(self.client()?, "default");
            wait::until("the controllers to start", PATIENCE, async || {
                Ok(accounts.get("default").await?)
            })
            .await?;
        }
        Ok(())
    }

    /// Creates a CRD, and waits until it is established.
    pub async fn install(&self, crd: CustomResourceDefinition) -> Result<()> {
        let crds = Api::all(self.client()?);
        let name = crds.create(&Default::default(), &crd).await?.name_any();
        wait::until(format!("{name} to be established"), PATIENCE, async || {
            let crd = crds.get(&name).await?;
            let established = is_crd_established().matches_object(Some(&crd));
            ensure!(established, "{:?}", crd.status);
            Ok(())
        })
        .await
    }

    /// A new administrator's client, which belongs to the runtime that calls this.
    pub fn client(&self) -> Result<Client> {
        Ok(self.config().try_into()?)
    }

    /// The administrator's client settings.
    pub fn config(&self) -> Config {
        self.admin.clone()
    }

    /// A new client that presents this certificate.
    pub async fn client_as(&self, identity: &Identity) -> Result<Client> {
        let kubeconfig = self.authorities.kubeconfig(self.address, identity);
        Ok(config(&kubeconfig).await?.try_into()?)
    }

    /// The administrator's kubeconfig file.
    pub fn kubeconfig(&self) -> &Path {
        &self.kubeconfig
    }

    /// Writes a kubeconfig file for a user of this name, who may do anything.
    pub fn kubeconfig_for(&self, user: &str) -> Result<PathBuf> {
        self.kubeconfig_in(user, Some(SUPERUSERS))
    }

    /// Writes a kubeconfig file for a user who may do only what RBAC allows.
    pub fn kubeconfig_in(&self, user: &str, group: Option<&str>) -> Result<PathBuf> {
        let identity = self.authorities.cluster.client(user, group)?;
        let kubeconfig = self.authorities.kubeconfig(self.address, &identity);
        let name = format!("{user}.kubeconfig");
        self.sandbox.write(&name, kubeconfig)
    }

    /// Where the API server listens.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    pub fn authorities(&self) -> &Authorities {
        &self.authorities
    }

    /// The sandbox that the servers run in, where more can be started beside them.
    pub fn sandbox(&self) -> &Sandbox {
        &self.sandbox
    }

    /// `etcd`, `kube-apiserver`, `kube-controller-manager`, or another process in the sandbox.
    pub fn process(&self, name: &str) -> Result<Process> {
        self.sandbox.process(name)
    }

    /// The requests answered so far, except the administrator's and the control plane's own.
    pub fn requests(&self) -> Result<Vec<ApiRequest>> {
        match &self.audit_log {
            Some(path) => audit::read(path),
            None => anyhow::bail!("the control plane was started without an audit log"),
        }
    }

    /// Stops each server before the one that it depends on.
    pub async fn stop(&self) {
        for name in [CONTROLLER_MANAGER, API_SERVER, ETCD] {
            if let Ok(process) = self.process(name) {
                process.stop(STOP_GRACE).await;
            }
        }
    }
}

async fn config(kubeconfig: &str) -> Result<Config> {
    let kubeconfig = Kubeconfig::from_yaml(kubeconfig)?;
    let mut config =
        Config::from_custom_kubeconfig(kubeconfig, &KubeConfigOptions::default()).await?;
    // kube would send even loopback requests to a proxy that the environment names.
    config.proxy_url = None;
    Ok(config)
}
