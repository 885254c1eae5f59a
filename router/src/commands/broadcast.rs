//! Commands that go to every shard or every node.

use std::rc::Rc;

use slotwise_proto::commands::{Id, Route, ScriptCacheCommand};
use slotwise_proto::slot::SLOT_COUNT;

use super::prelude::*;
use crate::merge::merge;

/// A target for each shard, which follows it through a failover. A count or a listing that missed a shard would be
/// wrong, so every slot must have one.
async fn shard_targets(session: &Session) -> Outcome<Vec<Target>> {
    let gap = || (0..SLOT_COUNT as u16).find(|&slot| session.worker().map().owner(slot).is_none());
    let is_whole = || {
        session.worker().map().shards.iter().flat_map(|shard| &shard.slots).map(|run| run.len()).sum::<usize>()
            == SLOT_COUNT
    };
    while let Some(slot) = (!is_whole()).then(gap).flatten() {
        session.neutral_lane().ask(Target::Slot(slot), &encode(&["PING"])).await?;
    }
    Ok(session.worker().map().shards.iter().map(|shard| Target::Slot(*shard.slots[0].start())).collect())
}

/// The shards that hold some of the selected database.
pub async fn database_targets(session: &Session) -> Outcome<Vec<Target>> {
    match session.whole_slot() {
        Some(slot) => Ok(vec![Target::Slot(slot)]),
        None => shard_targets(session).await,
    }
}

pub async fn run(session: &Session, spec: &Spec, route: Route, args: Args<'_>, out: &mut Reply) -> Outcome {
    let (lane, targets, how) = match route {
        Route::Database(how) => (Rc::clone(&session.lane), database_targets(session).await?, how),
        Route::Primaries(how) | Route::Nodes(how) => (session.neutral_lane(), shard_targets(session).await?, how),
        _ => return Err(Error::AboutOneNode(spec.name)),
    };
    let is_read = spec.flags.intersects(Flags::READ_ONLY | Flags::PUBSUB)
        || matches!(spec.id, Id::PubSub(_) | Id::ScriptCache(ScriptCacheCommand::Exists | ScriptCacheCommand::Load));
    let (mut primaries, mut replicas) = (Exchange::default(), Exchange::default());
    targets.into_iter().for_each(|target| primaries.send(&lane, Order { is_read, ..Order::read(target) }, args.wire()));
    if let Route::Nodes(_) = route {
        let nodes: Vec<_> = session.worker().map().replicas().collect();
        nodes.into_iter().for_each(|node| replicas.send(&lane, Order::read(Target::Node(node)), args.wire()));
    }
    primaries.finish(&lane).await;
    replicas.finish(&lane).await;
    // A replica that is down is passed over, as it is once it has left the map.
    let (primaries, replicas, absent) = (primaries.replies(), replicas.replies(), Error::Unavailable.frame());
    merge(how, primaries.all().chain(replicas.all().filter(|reply| *reply != absent)), out);
    Ok(())
}
