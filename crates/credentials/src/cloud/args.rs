//! The flags for the operator's own cloud identities. Most have the variables that the clouds set.

use std::{
    io,
    path::{self, PathBuf},
};

use clap::builder::FalseyValueParser;
use shoal_backend::{
    Secret,
    cloud::{CloudSettings, aws, azure, gcp},
    http::Address,
    params::Value,
};

#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Cloud identities")]
pub(crate) struct CloudArgs {
    /// Who may use the operator's cloud identities, as NAMESPACE=IDENTITY separated by commas. An
    /// identity is `operator`, a role's ARN, an Azure client's id or the path of a Google key, and *
    /// stands for any text [default: nobody]
    #[arg(long, env = "SHOAL_IDENTITY_GRANTS", value_delimiter = ',')]
    identity_grants: Vec<String>,

    /// The hosts that they may be shown to, separated by commas. `clouds` stands for those of each
    /// credential's own service. A host must pass TLS verification unless it is written as unverified:HOST
    #[arg(
        long,
        env = "SHOAL_IDENTITY_HOSTS",
        value_delimiter = ',',
        default_value = "clouds"
    )]
    identity_hosts: Vec<String>,

    /// The operator's own AWS key
    #[arg(long, env, hide_env_values = true)]
    aws_access_key_id: Option<Secret>,

    /// That key's secret
    #[arg(long, env, hide_env_values = true)]
    aws_secret_access_key: Option<Secret>,

    /// That key's session token
    #[arg(long, env, hide_env_values = true)]
    aws_session_token: Option<Secret>,

    /// Or else its role, with IAM roles for service accounts
    #[arg(long, env)]
    aws_role_arn: Option<String>,

    /// The token for that role
    #[arg(long, env)]
    aws_web_identity_token_file: Option<PathBuf>,

    /// Or else the agent of EKS Pod Identity
    #[arg(long, env, value_parser = address)]
    aws_container_credentials_full_uri: Option<Address>,

    /// The token for that agent
    #[arg(long, env)]
    aws_container_authorization_token_file: Option<PathBuf>,

    /// Or else the node's metadata service
    #[arg(long, env, value_parser = address, default_value = "http://169.254.169.254")]
    aws_ec2_metadata_service_endpoint: Address,

    /// Never use the node's role
    #[arg(long, env, value_parser = FalseyValueParser::new())]
    aws_ec2_metadata_disabled: bool,

    /// The region of a secret store that names none
    #[arg(long, env)]
    aws_region: Option<String>,

    /// A URL in place of every AWS service
    #[arg(long, env, value_parser = address)]
    aws_endpoint_url: Option<Address>,

    /// The client of Azure's workload identity
    #[arg(long, env)]
    azure_client_id: Option<String>,

    /// Its tenant
    #[arg(long, env)]
    azure_tenant_id: Option<String>,

    /// Its token
    #[arg(long, env)]
    azure_federated_token_file: Option<PathBuf>,

    /// Where it logs in [default: the public cloud]
    #[arg(long, env, value_parser = address)]
    azure_authority_host: Option<Address>,

    /// A Google key or the settings of a federation, in place of the metadata server
    #[arg(long, env)]
    google_application_credentials: Option<PathBuf>,

    /// A URL in place of Cloud Storage and Secret Manager
    #[arg(long, env = "SHOAL_GCP_ENDPOINT_URL", value_parser = address)]
    gcp_endpoint_url: Option<Address>,

    /// Cloud Monitoring's address, and so the only place that Google access tokens are sent to
    #[arg(long, env = "SHOAL_GCP_MONITORING_URL", value_parser = address, default_value = gcp::Settings::MONITORING_URL)]
    gcp_monitoring_url: Address,

    /// Google's metadata server, as HOST or HOST:PORT
    #[arg(long, env = "GCE_METADATA_HOST", default_value = gcp::Settings::METADATA_HOST)]
    gcp_metadata_host: String,

    /// The project of Google's workload identity [default: the one that the metadata server names]
    #[arg(long, env = "CLOUDSDK_CORE_PROJECT")]
    gcp_project: Option<String>,

    /// The folder that credentialsFromEnvFile may read from. A namespace needs a grant for each key in it [default: none]
    #[arg(long, env = "SHOAL_GCP_CREDENTIALS_DIR", value_parser = absolute)]
    gcp_credentials_dir: Option<PathBuf>,
}

fn address(text: &str) -> Result<Address, String> {
    Ok(Address::parse(text.trim())?)
}

fn absolute(text: &str) -> io::Result<PathBuf> {
    path::absolute(text)
}

impl From<CloudArgs> for CloudSettings {
    fn from(args: CloudArgs) -> Self {
        Self {
            identity_grants: args.identity_grants,
            identity_hosts: args.identity_hosts,
            aws: aws::Settings {
                access_key_id: args.aws_access_key_id,
                secret_access_key: args.aws_secret_access_key,
                session_token: args.aws_session_token,
                role_arn: args.aws_role_arn,
                web_identity_token_file: args.aws_web_identity_token_file,
                container_url: args.aws_container_credentials_full_uri,
                container_token_file: args.aws_container_authorization_token_file,
                instance_metadata_url: (!args.aws_ec2_metadata_disabled)
                    .then_some(args.aws_ec2_metadata_service_endpoint),
                region: args.aws_region,
                endpoint: args.aws_endpoint_url,
            },
            azure: azure::Settings {
                client_id: args.azure_client_id,
                tenant_id: args.azure_tenant_id,
                token_file: args.azure_federated_token_file,
                authority: args.azure_authority_host,
            },
            gcp: gcp::Settings {
                credentials: args.google_application_credentials,
                metadata_host: args.gcp_metadata_host,
                project: args.gcp_project.filter(|project| !project.is_empty()),
                credentials_dir: args.gcp_credentials_dir,
                monitoring_url: args.gcp_monitoring_url,
                endpoint: args.gcp_endpoint_url,
            },
        }
    }
}
