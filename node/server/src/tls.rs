//! The node's certificates, which every listener and every dialler of the process shares.

use std::sync::LazyLock;

use slotwise_net::{Tls, TlsError};
use slotwise_settings::Settings;

static TLS: LazyLock<Tls> = LazyLock::new(Tls::default);

/// Reads the files that the settings name, or changes nothing.
pub fn configure(settings: &Settings) -> Result<(), TlsError> {
    settings.tls().map_or(Ok(()), |settings| TLS.configure(&settings))
}

pub fn when(is_wanted: bool) -> Option<&'static Tls> {
    is_wanted.then(|| &*TLS)
}
