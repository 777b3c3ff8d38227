//! What the administrator lets a Vault be given: the shard's own tokens go only where they say.

use std::{
    path::{Path, PathBuf},
    sync::{Arc, OnceLock},
};

use clap::builder::FalseyValueParser;
use shoal_api::HashiCorpVault;
use shoal_scalers::{
    Backends, ConfigError, Secret, Settings, http::Address, params::Value, tls::Tls,
};

use crate::file;

const OWN_TOKEN: &str = "/var/run/secrets/kubernetes.io/serviceaccount/token";

#[derive(Clone, Debug, clap::Args)]
pub(crate) struct VaultArgs {
    /// The Vaults that may be sent the shard's own Kubernetes token or VAULT_TOKEN, as URLs
    /// separated by commas [default: none]
    #[arg(long, env = "SHOAL_VAULT_ADDRESSES", value_delimiter = ',', value_parser = address)]
    vault_addresses: Vec<Option<Address>>,

    /// The token for `authentication: token` at those Vaults
    #[arg(long, env = "VAULT_TOKEN", hide_env_values = true)]
    vault_token: Option<Secret>,

    /// A file of PEM certificates to trust for any Vault, beside the usual ones
    #[arg(long, env = "VAULT_CACERT")]
    vault_ca_file: Option<PathBuf>,

    /// Accept any certificate from a Vault
    #[arg(long, env = "VAULT_SKIP_VERIFY", value_parser = FalseyValueParser::new())]
    vault_skip_verify: bool,
}

/// `None` for a blank, which is how a chart writes an empty list.
fn address(text: &str) -> Result<Option<Address>, String> {
    let text = Some(text.trim()).filter(|text| !text.is_empty());
    Ok(text.map(Address::parse).transpose()?)
}

pub(crate) struct Vaults {
    args: VaultArgs,
    pub settings: Settings,
    /// Made on first use, unless the caller has some to share.
    pub backends: OnceLock<Result<Arc<Backends>, ConfigError>>,
}

impl Vaults {
    pub fn new(args: VaultArgs, settings: Settings) -> Self {
        let backends = OnceLock::new();
        Self {
            args,
            settings,
            backends,
        }
    }

    pub fn backends(&self) -> Result<Arc<Backends>, ConfigError> {
        let make = || Backends::new(self.settings.clone()).map(Arc::new);
        self.backends.get_or_init(make).clone()
    }

    pub fn sweep(&self) {
        if let Some(Ok(backends)) = self.backends.get() {
            backends.sweep();
        }
    }

    pub(super) async fn tls(&self) -> Result<Tls, String> {
        let mut tls = Tls {
            unsafe_ssl: self.args.vault_skip_verify,
            ..Tls::default()
        };
        if let Some(path) = &self.args.vault_ca_file {
            let pem = tokio::fs::read_to_string(path).await;
            tls.ca = Some(
                pem.map_err(|why| format!("cannot read VAULT_CACERT: {why}"))?
                    .into(),
            );
        }
        Ok(tls)
    }

    fn allow(&self, address: &Address) -> Result<(), String> {
        let mut allowed = self.args.vault_addresses.iter().flatten();
        if allowed.any(|allowed| allowed.join([]) == address.join([])) {
            return Ok(());
        }
        Err(format!(
            "may not be sent the operator's own token: --vault-addresses lacks {address:?}"
        ))
    }

    /// For `authentication: token`. As in KEDA, the shard's own comes first.
    pub(super) fn token(
        &self,
        vault: &HashiCorpVault,
        address: &Address,
    ) -> Result<Secret, String> {
        let own = (self.args.vault_token.as_ref()).map(|token| token.expose().trim());
        let own = own.filter(|token| !token.is_empty());
        let given = vault.credential.as_ref().and_then(|it| it.token.as_ref());
        let given = given
            .map(|token| token.expose().trim())
            .filter(|token| !token.is_empty());
        match (own.map(|own| self.allow(address).map(|()| own)), given) {
            (Some(Ok(token)), _) | (_, Some(token)) => Ok(token.into()),
            (Some(Err(refusal)), None) => Err(refusal),
            (None, None) => Err("has no `credential.token`".into()),
        }
    }

    /// For `authentication: kubernetes`, from a file in the shard's pod.
    pub(super) async fn own_jwt(
        &self,
        vault: &HashiCorpVault,
        address: &Address,
    ) -> Result<Secret, String> {
        self.allow(address)?;
        let path = vault
            .credential
            .as_ref()
            .and_then(|it| it.service_account.as_deref());
        let path = path.filter(|path| !path.is_empty()).unwrap_or(OWN_TOKEN);
        let text = file::read(Path::new("/"), path.trim_start_matches('/').as_ref()).await;
        let is_jwt = |text: &&str| {
            let in_jwt = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
            text.starts_with("eyJ") && text.split('.').count() == 3 && text.chars().all(in_jwt)
        };
        // One message for every fault, so that a tenant cannot explore the pod's files.
        let jwt = text.as_deref().ok().map(str::trim).filter(is_jwt);
        jwt.map(Secret::from)
            .ok_or_else(|| "names a `credential.serviceAccount` file that holds no token".into())
    }
}
