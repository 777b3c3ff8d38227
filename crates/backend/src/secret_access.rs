//! Which Secrets the administrator lets Shoal read, whatever RBAC would allow.

use std::collections::HashSet;

use crate::audit::{Refusal, Setting};

#[derive(Clone, Default)]
pub struct SecretAccess {
    /// `None` for any.
    pub namespace: Option<String>,
    /// In any namespace. `None` for any.
    pub names: Option<HashSet<String>>,
}

impl SecretAccess {
    pub fn allow(&self, namespace: &str, name: &str) -> Result<(), Refusal> {
        if let Some(home) = self.namespace.as_ref().filter(|home| *home != namespace) {
            return Err(Refusal::new(format!(
                "Secret {name:?} is not read, since Secret access is restricted to the namespace {home:?} \
                 by the chart value permissions.operator.restrict.secret"
            )));
        }
        if self.names.as_ref().is_some_and(|all| !all.contains(name)) {
            let refusal = Refusal::new(format!(
                "Secret {name:?} is not read, since the chart value \
                 permissions.operator.restrict.namesAllowList (--secret-names) lacks it"
            ));
            return Err(refusal.cured_by(Setting::SecretNames, name));
        }
        Ok(())
    }
}
