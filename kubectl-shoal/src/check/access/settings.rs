//! The settings that a shard would have, as its variables.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, anyhow};
use clap::{Arg, ArgAction, Args, Command};
use shoal_backend::Backends;
use shoal_cluster::ClusterArgs;
use shoal_credentials::{CredentialArgs, Resolver};

pub const WATCHED: &str = "WATCH_NAMESPACE";
pub const CLUSTER_OBJECTS: &str = "KEDA_CLUSTER_OBJECT_NAMESPACE";
pub const GRANTS: &str = "SHOAL_IDENTITY_GRANTS";
pub const HOSTS: &str = "SHOAL_IDENTITY_HOSTS";
pub const ACCOUNTS: &str = "SHOAL_BOUND_SERVICE_ACCOUNTS";
pub const SECRET_NAMES: &str = "SHOAL_SECRET_NAMES";
pub const TOKEN_MODE: &str = "SHOAL_SERVICE_ACCOUNT_TOKEN_MODE";
pub const VAULTS: &str = "SHOAL_VAULT_ADDRESSES";
pub const VAULT_AUDIENCES: &str = "SHOAL_VAULT_AUDIENCES";
pub const VAULT_TOKEN_FILE: &str = "SHOAL_VAULT_KUBERNETES_AUTH_TOKEN_FILE";

/// How the chart writes an empty list, and that it projects no token.
pub const NOTHING: &str = "-";
pub const PROJECTED_TOKEN: &str = "/var/run/secrets/keda-vault/token";

pub struct Settings {
    /// Shoal's own.
    pub namespace: String,
    /// Where they were found, in words.
    pub source: String,
    /// The variables that a flag or an `env` entry sets, in place of their chart values.
    pub overridden: BTreeSet<String>,
    variables: BTreeMap<String, String>,
}

impl Default for Settings {
    fn default() -> Self {
        Self::new("shoal")
    }
}

impl Settings {
    pub fn new(namespace: &str) -> Self {
        Self {
            namespace: namespace.into(),
            source: "the chart's defaults".into(),
            overridden: BTreeSet::new(),
            variables: BTreeMap::new(),
        }
    }

    pub fn get(&self, variable: &str) -> Option<&str> {
        let value = self.variables.get(variable).map(|it| it.trim());
        value.filter(|it| !it.is_empty())
    }

    pub fn list(&self, variable: &str) -> Vec<&str> {
        let entries = self.get(variable).unwrap_or_default().split(',');
        entries
            .map(str::trim)
            .filter(|it| !matches!(*it, "" | NOTHING))
            .collect()
    }

    pub fn set(&mut self, variable: &str, value: impl Into<String>) {
        self.variables.insert(variable.into(), value.into());
    }

    /// `flag` has no dashes in front.
    pub fn set_flag(&mut self, flag: &str, value: &str) {
        let command = command::<CredentialArgs>();
        let arg = command
            .get_arguments()
            .find(|it| it.get_long() == Some(flag));
        let variable = match flag {
            "watch-namespace" => Some(WATCHED),
            _ => arg.and_then(|it| it.get_env()?.to_str()),
        };
        if let Some(variable) = variable {
            self.set(variable, value);
            self.overridden.insert(variable.into());
        }
    }

    pub fn watches(&self, namespace: &str) -> bool {
        let watched = self.list(WATCHED);
        watched.is_empty() || watched.contains(&namespace)
    }

    /// Does what the chart does where `cloudIdentity.grants` is empty.
    pub fn grant_by_default(&mut self) {
        let home = self.get(CLUSTER_OBJECTS).unwrap_or(&self.namespace);
        let grants = match self.list(WATCHED)[..] {
            [only] => format!("{only}=*,{home}=*,{}=*", self.namespace),
            _ => String::new(),
        };
        self.set(GRANTS, grants);
    }

    pub fn open(&self, client: kube::Client) -> Result<(Resolver, Backends)> {
        let mut credentials: BTreeMap<_, _> = self.variables.clone();
        // Azure's webhook gives these to pods, and only their being set matters here.
        for variable in [
            "AZURE_CLIENT_ID",
            "AZURE_TENANT_ID",
            "AZURE_FEDERATED_TOKEN_FILE",
        ] {
            credentials
                .entry(variable.into())
                .or_insert("unseen".into());
        }
        // That file is in the shard's pod.
        credentials.remove("GOOGLE_APPLICATION_CREDENTIALS");
        let credentials: CredentialArgs = parse(&credentials)?;
        let cluster: ClusterArgs =
            parse(&[("POD_NAMESPACE".into(), self.namespace.clone())].into())?;
        let cluster = cluster.with_client(client.clone());
        let backends = Backends::new(shoal_backend::Settings {
            kube: Some(client),
            secrets: credentials.secrets(&cluster),
            cloud: credentials.cloud(),
            ..Default::default()
        })?;
        Ok((Resolver::new(cluster, &credentials), backends))
    }
}

fn command<T: Args>() -> Command {
    T::augment_args(Command::new("shoal-operator").no_binary_name(true))
}

/// As a shard would, but from these variables and never from the plugin's own.
fn parse<T: Args>(variables: &BTreeMap<String, String>) -> Result<T> {
    let flag = |arg: &Arg| {
        let value = variables.get(arg.get_env()?.to_str()?)?;
        (!value.is_empty()).then_some(format!("--{}={value}", arg.get_long()?))
    };
    let command = command::<T>();
    let flags: Vec<_> = command.get_arguments().filter_map(flag).collect();
    let command = command.mut_args(|arg| match arg.get_action() {
        ArgAction::SetTrue => arg.env(None).action(ArgAction::Set).default_value("false"),
        _ => arg.env(None),
    });
    let matches = command.try_get_matches_from(flags).map_err(|error| {
        // clap's own message quotes the value, which may be a secret.
        let flag = error.get(clap::error::ContextKind::InvalidArg);
        anyhow!(
            "a shard would refuse its setting {}",
            flag.map(ToString::to_string).unwrap_or_default()
        )
    })?;
    Ok(T::from_arg_matches(&matches)?)
}
