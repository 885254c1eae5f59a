//! Moves of slots between real nodes.

use std::ops::RangeInclusive;

use crate::{Node, wait_for};

impl Node {
    /// Starts a move to this node, and gives its id.
    #[track_caller]
    pub fn begin_import(&self, slots: RangeInclusive<u16>) -> String {
        self.client().text(&format!("CLUSTER MIGRATION IMPORT {} {}", slots.start(), slots.end()))
    }

    /// A text field of a move's status, if the node knows of the move.
    #[track_caller]
    pub fn move_field(&self, id: &str, name: &str) -> Option<String> {
        let reply = self.client().call(&format!("CLUSTER MIGRATION STATUS ID {id}"));
        let field = reply.items()?.first()?.items()?.chunks(2).find(|pair| pair[0].text() == Some(name))?;
        field[1].text().map(str::to_owned)
    }

    /// Waits for the end of a move, and gives its last state and error.
    #[track_caller]
    pub fn outcome_of(&self, id: &str) -> (String, String) {
        let has_ended = |state: &String| ["completed", "failed", "canceled"].contains(&&state[..]);
        let state = wait_for("the move has ended", || self.move_field(id, "state").filter(has_ended));
        (state, self.move_field(id, "last_error").expect("a move's status stays"))
    }

    /// Moves slots to this node.
    #[track_caller]
    pub fn import(&self, slots: RangeInclusive<u16>) {
        assert_eq!(self.outcome_of(&self.begin_import(slots)), ("completed".into(), String::new()));
    }

    /// Waits until the node's shard has finished with every move, and deleted what is not its own.
    #[track_caller]
    pub fn wait_until_moves_end(&self) {
        self.wait_for_cluster("cluster_slot_migration_active_tasks", "0");
    }
}
