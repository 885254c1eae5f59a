//! `slotwise ready`: a health check that needs no other program.

use anyhow::{Result, ensure};
use clap::Args;

use crate::cluster::survey::{in_sync_ids, is_serving};
use crate::remote::{AccessOptions, Address};
use crate::replies::Fields;

#[derive(Args)]
pub struct Ready {
    /// A node or a router
    #[arg(value_name = "HOST:PORT", default_value = "127.0.0.1:6379")]
    address: Address,
    #[command(flatten)]
    access: AccessOptions,
}

impl Ready {
    pub fn run(self) -> Result<()> {
        let (address, mut remote) = (&self.address, self.access.or_that_of_a_node().load()?.connect(&self.address)?);
        let cluster = Fields::new(remote.try_call(&["CLUSTER", "INFO"])?.text().unwrap_or_default().into());
        if cluster.get("cluster_my_slots_served").is_none() {
            // A router asks every primary, and a node that is loading refuses.
            return remote.call(&["DBSIZE"]).map(drop);
        }
        let has_formed = cluster.number("cluster_slots_assigned") > 0 && cluster.number("cluster_forming") == 0;
        ensure!(has_formed, "{address} is not in a cluster yet");
        if remote.myself()?.is("master") {
            ensure!(is_serving(&cluster), "{address} is not serving its slots");
        } else {
            let id = remote.text(&["CLUSTER", "MYID"])?;
            let is_linked = remote.fields(&["INFO", "replication"])?.get("master_link_status") == Some("up");
            ensure!(is_linked && in_sync_ids(&mut remote)?.contains(&id), "{address} is not in sync with its primary");
        }
        Ok(())
    }
}
