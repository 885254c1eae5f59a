//! The one way in which a node connects to another server.

use std::time::Duration;

use anyhow::bail;
use slotwise_net::Stream;
use slotwise_proto::resp::{Connection, Value};
use slotwise_settings::Settings;

use crate::tls;

/// Connects to another node, or to a primary, and logs in. It blocks; `timeout` bounds each step, and later ones.
pub fn node(settings: &Settings, host: &str, port: u16, timeout: Duration) -> anyhow::Result<Connection<Stream>> {
    let mut connection = slotwise_net::dial(host, port, tls::when(settings.dials_with_tls()), timeout)?;
    if let Some(password) = settings.node_password() {
        let user = settings.masteruser.as_deref().map(str::as_bytes);
        let words: Vec<_> = [Some(&b"AUTH"[..]), user, Some(password)].into_iter().flatten().collect();
        match connection.call(&words)? {
            // `requirepass` is only a guess at the other's password, and it may have none yet.
            Value::Error(text) if settings.masterauth.is_none() && text.starts_with("ERR AUTH") => {}
            Value::Error(text) => bail!("masterauth was refused: {text:?}"),
            _ => {}
        }
    }
    Ok(connection)
}
