//! Publishing and subscribing.

use slotwise_proto::commands::PubSubCommand;
use slotwise_proto::glob;

use super::prelude::*;
use crate::pubsub::{Topic, confirm};

/// The most that one message, with its channel, may hold if it is to cross the cluster's bus.
const MAX_FORWARDED_BYTES: usize = 32 << 20;

pub fn handle(command: PubSubCommand, cx: &mut Context<'_>, args: Args<'_>, out: &mut Reply) -> Outcome {
    use PubSubCommand::*;
    match command {
        Subscribe => subscribe(cx, args, out, Topic::Channel),
        PSubscribe => subscribe(cx, args, out, Topic::Pattern),
        SSubscribe if cx.is_nested => return Err(CommandError::ShardSubscribeInTransaction),
        SSubscribe => subscribe(cx, args, out, Topic::ShardChannel),
        Unsubscribe => unsubscribe(cx, args, out, Topic::Channel),
        PUnsubscribe => unsubscribe(cx, args, out, Topic::Pattern),
        SUnsubscribe => unsubscribe(cx, args, out, Topic::ShardChannel),
        Publish => out.integer(publish(cx, args, Topic::Channel)?),
        SPublish => out.integer(publish(cx, args, Topic::ShardChannel)?),
        Channels => list(cx, args, out, Topic::Channel)?,
        ShardChannels => list(cx, args, out, Topic::ShardChannel)?,
        NumSub => count_listeners(cx, args, out, Topic::Channel),
        ShardNumSub => count_listeners(cx, args, out, Topic::ShardChannel),
        NumPat => out.integer(cx.engine.pubsub.active_names(Topic::Pattern).len()),
        Help => super::help::help(args, out)?,
    }
    Ok(())
}

fn subscribe(cx: &mut Context<'_>, args: Args<'_>, out: &mut Reply, topic: Topic) {
    for name in args.from(1) {
        cx.engine.pubsub.subscribe(cx.session.id, topic, name);
        acknowledge(cx, out, topic, "subscribe", Some(name));
    }
}

fn unsubscribe(cx: &mut Context<'_>, args: Args<'_>, out: &mut Reply, topic: Topic) {
    let all = if args.len() == 1 { cx.engine.pubsub.names_of(cx.session.id, topic) } else { Vec::new() };
    for name in args.from(1).chain(all.iter().map(|name| &**name)) {
        cx.engine.pubsub.unsubscribe(cx.session.id, topic, name);
        acknowledge(cx, out, topic, "unsubscribe", Some(name));
    }
    if args.len() == 1 && all.is_empty() {
        acknowledge(cx, out, topic, "unsubscribe", None);
    }
}

fn acknowledge(cx: &mut Context<'_>, out: &mut Reply, topic: Topic, verb: &str, name: Option<&[u8]>) {
    cx.session.subscriptions = cx.engine.pubsub.counts(cx.session.id);
    cx.has_pushed = true;
    confirm(out, topic, verb, name, cx.session.subscriptions);
}

fn publish(cx: &mut Context<'_>, args: Args<'_>, topic: Topic) -> Outcome<usize> {
    let (channel, payload) = (args.at(1), args.at(2));
    if cx.engine.cluster.is_some() && !cx.session.origin.is_journal() {
        if channel.len() + payload.len() > MAX_FORWARDED_BYTES {
            return Err(CommandError::MessageTooLarge);
        }
        cx.engine.forward(topic, channel, payload);
    } else if !cx.engine.replication.feeds().is_empty() {
        cx.journal(&[args.at(0), channel, payload]);
    }
    Ok(cx.engine.deliver(topic, channel, payload, cx.is_nested))
}

fn list(cx: &mut Context<'_>, args: Args<'_>, out: &mut Reply, topic: Topic) -> Outcome {
    if args.len() > 3 {
        return Err(args.wrong_subcommand_arity());
    }
    let names = cx.engine.pubsub.active_names(topic);
    let pattern = args.get(2).map(glob::Matcher::new);
    out.bulks(names.filter(|name| pattern.as_ref().is_none_or(|pattern| pattern.matches(name))).collect::<Vec<_>>());
    pattern.as_ref().map_or(Ok(()), super::scan::verdict)
}

fn count_listeners(cx: &mut Context<'_>, args: Args<'_>, out: &mut Reply, topic: Topic) {
    out.array(2 * (args.len() - 2));
    for name in args.from(2) {
        out.bulk(name);
        out.integer(cx.engine.pubsub.listeners(topic, name).len());
    }
}
