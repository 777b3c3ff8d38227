//! What a trigger type supplies to the framework, and what it is given in return.

use std::time::Duration;

use crate::{
    Backends, ConfigError, PodIdentity, Source, Trigger,
    cloud::Tenant,
    params::{Declared, Parameters, Reader},
};

/// No trigger may hold a place in its backend's queue for longer.
const LONGEST_TIMEOUT: Duration = Duration::from_secs(300);

/// The parameters of a trigger type, and the way from them to its metric.
pub trait Definition: Parameters {
    /// Whether Kubernetes measures it. Only then is `Utilization` a valid metric type.
    const RESOURCE: bool = false;
    /// Whether keys beyond the declared ones, with any `…FromEnv`, go to the backend.
    const OPEN_ENDED: bool = false;

    /// Does no I/O: clients connect on their first read.
    fn build(self, context: &mut Context) -> Result<Source, ConfigError>;
}

/// What [`Definition::build`] works with.
pub struct Context<'a> {
    /// The name of the type in the registry.
    pub kind: &'static str,
    pub trigger: &'a Trigger<'a>,
    pub backends: &'a Backends,
    pub(crate) timeout: Duration,
    pub(crate) warnings: Vec<String>,
    pub(crate) uses_pod_identity: bool,
}

impl<'a> Context<'a> {
    /// The trigger's pod identity, if it is from one of these providers. One that no type asks for
    /// gets a warning.
    pub fn pod_identity(&mut self, providers: &[&str]) -> Option<&'a PodIdentity> {
        let identity = self.trigger.credentials.pod_identity.as_ref();
        let identity = identity.filter(|identity| providers.contains(&&*identity.provider));
        self.uses_pod_identity |= identity.is_some();
        identity
    }

    pub fn tenant(&self) -> Tenant<'a> {
        Tenant {
            namespace: self.trigger.namespace,
            backends: self.backends,
        }
    }

    /// Lengthens the timeout, for a read that takes a token and several calls.
    pub fn allow_calls(&mut self, calls: u32) {
        self.timeout = LONGEST_TIMEOUT.min(self.backends.settings().timeout * calls);
    }

    /// For a database, whose queries may take longer than a call of an API.
    pub fn allow_query(&mut self, timeout: Option<Duration>) {
        self.allow_calls(5);
        self.set_timeout(timeout);
    }

    /// Applies a trigger's own `timeout`. Zero keeps the default, as in KEDA.
    pub fn set_timeout(&mut self, timeout: Option<Duration>) {
        let Some(timeout) = timeout.filter(|timeout| !timeout.is_zero()) else {
            return;
        };
        if timeout > LONGEST_TIMEOUT {
            self.warn(format!("`timeout` is cut to {LONGEST_TIMEOUT:?}"));
        }
        self.timeout = timeout.min(LONGEST_TIMEOUT);
    }

    /// How long a read may take.
    pub fn timeout(&self) -> Duration {
        self.timeout
    }

    pub fn warn(&mut self, warning: impl Into<String>) {
        self.warnings.push(warning.into());
    }
}

/// The words that go with a trigger type.
pub(crate) struct About {
    /// The trigger's `type`.
    pub name: &'static str,
    /// KEDA's Go type, which its metrics use as a label.
    pub keda_name: &'static str,
    /// Markdown for the reference.
    pub summary: &'static str,
    /// Completes "Tested against …".
    pub tested_against: &'static str,
}

/// A parsed [`Definition`], whatever its type.
type Parsed = Box<dyn FnOnce(&mut Context) -> Result<Source, ConfigError>>;

/// One entry of the registry.
pub(crate) struct Kind {
    pub about: About,
    pub resource: bool,
    pub open_ended: bool,
    pub declared: fn() -> Vec<Declared>,
    pub parse: fn(&mut Reader) -> Option<Parsed>,
}

impl Kind {
    pub const fn of<D: Definition + 'static>(about: About) -> Self {
        Self {
            about,
            resource: D::RESOURCE,
            open_ended: D::OPEN_ENDED,
            declared: D::declared,
            parse: |reader| {
                let definition = D::parse(reader)?;
                Some(Box::new(|context| definition.build(context)))
            },
        }
    }
}
