//! The one way in which a node connects to another server.

use std::time::Duration;

use anyhow::bail;
use slotwise_engine::NODE_LOGIN;
use slotwise_gossip::login_proof;
use slotwise_net::Stream;
use slotwise_proto::resp::{Connection, Value};
use slotwise_settings::Settings;

use crate::tls;

/// Connects to another node, or to a primary, and logs in. It blocks; `timeout` bounds each step, and later ones.
pub fn node(settings: &Settings, host: &str, port: u16, timeout: Duration) -> anyhow::Result<Connection<Stream>> {
    let mut connection = slotwise_net::dial(host, port, tls::when(settings.dials_with_tls()), timeout)?;
    match (settings.bus_secret(), &settings.masterauth) {
        (Some(secret), _) if settings.cluster_enabled => prove(&mut connection, secret)?,
        (_, Some(password)) => {
            let user = settings.masteruser.as_deref().map(str::as_bytes);
            let words: Vec<_> = [Some(&b"AUTH"[..]), user, Some(password)].into_iter().flatten().collect();
            if let Value::Error(text) = connection.call(&words)? {
                bail!("Unable to AUTH to MASTER with masterauth: {text:?}");
            }
        }
        _ => {}
    }
    Ok(connection)
}

/// Logs in as a node of the cluster, without sending its secret.
fn prove(connection: &mut Connection<Stream>, secret: &[u8]) -> anyhow::Result<()> {
    // A node that has not been given the secret yet sets no challenge.
    if let Value::Error(line) = connection.call(&["AUTH", NODE_LOGIN, ""])?
        && let Some(challenge) = line.strip_prefix("CHALLENGE ")
        && let Value::Error(_) = connection.call(&["AUTH", NODE_LOGIN, &login_proof(secret, challenge)])?
    {
        bail!("its cluster-secret is not this node's");
    }
    Ok(())
}
