//! Settings in the environment: `SLOTWISE_MAXMEMORY_POLICY` stands for `maxmemory-policy`.

use crate::secrets::FETCHED;
use crate::{declare, foreign};

pub const VARIABLE_PREFIX: &str = "SLOTWISE_";
/// The other verbs and the tests read these.
const NOT_SETTINGS: &[&str] = &["password", "password-file", "source-password", "stop-with-stdin", "bin", "cache"];

pub(crate) struct Variable {
    pub name: String,
    pub directive: String,
    pub value: Vec<u8>,
}

/// An empty one counts as unset.
fn all() -> impl Iterator<Item = Variable> {
    let variables = std::env::vars_os().filter(|(_, value)| !value.is_empty()).filter_map(|(name, value)| {
        let name = name.into_string().ok()?;
        let directive = name.strip_prefix(VARIABLE_PREFIX)?.to_ascii_lowercase().replace('_', "-");
        Some(Variable { name, directive, value: value.into_encoded_bytes() })
    });
    variables.filter(|it| !NOT_SETTINGS.contains(&&*it.directive) && !FETCHED.contains(&&*it.directive))
}

impl Variable {
    fn is_known(&self) -> bool {
        declare::find(self.directive.as_bytes()).is_some() || foreign::find(self.directive.as_bytes()).is_some()
    }
}

pub(crate) fn directives() -> impl Iterator<Item = Variable> {
    all().filter(Variable::is_known)
}

/// They do not stop the start, since Kubernetes adds such names for a service that is called `slotwise`.
pub fn unknown_variables() -> Vec<String> {
    all().filter(|it| !it.is_known()).map(|it| it.name).collect()
}
