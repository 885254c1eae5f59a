//! Commands that go to every shard or every node.

use std::rc::Rc;

use slotwise_proto::commands::{ClusterCommand, Id, KeyCommand, Merge, Route, ScriptCacheCommand, ServerCommand};
use slotwise_proto::slot::SlotSet;

use super::prelude::*;
use super::shards::{self, Reach};
use crate::merge::merge;
use crate::upstream::is_unanswered;

pub async fn run(session: &Session, spec: &Spec, route: Route, args: Args<'_>, out: &mut Reply) -> Outcome {
    let (lane, how) = match route {
        Route::Database(how) => (Rc::clone(&session.lane), how),
        Route::Primaries(how) | Route::Nodes(how) => (session.neutral_lane(), how),
        _ => return Err(Error::AboutOneNode(spec.name)),
    };
    if spec.flags.contains(Flags::ALLOW_BUSY) {
        // The script that it is to end holds up a shared connection.
        let nodes: Vec<_> = session.worker().map().nodes().collect();
        let mut replies = shards::send_to(&lane.private_copy(), &nodes, args.wire(), true).await?;
        replies.retain(|reply| !is_unanswered(reply));
        replies.first().ok_or(Error::Unavailable)?;
        merge(how, replies.iter().map(Vec::as_slice), out);
        return Ok(());
    }
    let is_read = spec.flags.intersects(Flags::READ_ONLY | Flags::PUBSUB)
        || matches!(spec.id, Id::PubSub(_) | Id::ScriptCache(ScriptCacheCommand::Exists | ScriptCacheCommand::Load));
    let reach = match spec.id {
        Id::Server(ServerCommand::DbSize) | Id::Cluster(ClusterCommand::SlotStats) => Reach::OncePerSlot,
        Id::Key(_) | Id::Server(ServerCommand::FlushDb | ServerCommand::FlushAll) => Reach::EverySlot,
        _ => Reach::OncePerNode,
    };
    let answers = shards::gather(&lane, &SlotSet::all(), args.wire(), is_read, reach).await?;
    let how = if spec.id == Id::Key(KeyCommand::Keys) && answers.overlap() { Merge::Union } else { how };

    let claims = answers.0.iter().map(|(claim, _)| claim).filter(|_| matches!(route, Route::Nodes(_)));
    let replicas: Vec<_> = claims.flat_map(|it| &it.replicas).copied().filter(|it| !answers.has_node(it)).collect();
    // A replica that is down is passed over, as it is once it has left the map.
    let others = shards::send_to(&lane, &replicas, args.wire(), true).await?;
    merge(how, answers.replies().chain(others.iter().map(Vec::as_slice).filter(|it| !is_unanswered(it))), out);
    Ok(())
}

/// Each shard draws a key, and has a chance in proportion to its size.
pub async fn random_key(session: &Session, args: Args<'_>, out: &mut Reply) -> Outcome {
    let lane = &session.lane;
    let mut draws = shards::gather(lane, &session.database_slots(), args.wire(), true, Reach::EverySlot).await?;
    draws.replies().try_for_each(|reply| checked(reply).map(drop))?;
    draws.0.retain(|(_, key)| !frame::is_null(key));
    let nodes: Vec<_> = draws.0.iter().map(|(claim, _)| claim.node).collect();
    let (mut total, mut chosen) = (0, None);
    for (key, size) in draws.replies().zip(shards::send_to(lane, &nodes, &encode(&["DBSIZE"]), true).await?) {
        let size = frame::integer(&size).max(1);
        total += size;
        chosen = if rand::random_range(0..total) < size { Some(key) } else { chosen };
    }
    out.bulk_or_null(chosen.map(frame::text));
    Ok(())
}
