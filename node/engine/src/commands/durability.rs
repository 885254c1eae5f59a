//! Commands on the node's files and replicas.

use slotwise_proto::commands::DurabilityCommand;
use slotwise_proto::number::parse_i64;
use slotwise_settings::Primary;
use slotwise_store::UnixMillis;

use super::client::printable;
use super::prelude::*;
use crate::args::{integer, integer_within};
use crate::client::Origin;
use crate::replication::{Feed, Handover, Link, Phase, Role, Waiter};
use crate::request::Request;

pub fn handle(command: DurabilityCommand, cx: &mut Context<'_>, args: Args<'_>, out: &mut Reply) -> Outcome {
    use DurabilityCommand::*;
    let persistence = &mut cx.engine.persistence;
    match command {
        BgSave if args.len() > 2 || args.get(1).is_some_and(|word| *keyword(word) != *b"SCHEDULE") => {
            return Err(CommandError::Syntax);
        }
        Save | BgSave if persistence.save.is_under_way() => return Err(CommandError::AlreadySaving),
        Save => cx.defer(out, Request::Save),
        BgSave => {
            persistence.save.is_wanted = true;
            out.simple("Background saving started");
        }
        BgRewriteAof if persistence.rewrite.is_under_way() => return Err(CommandError::AlreadyRewriting),
        BgRewriteAof => {
            persistence.rewrite.is_wanted = true;
            out.simple("Background append only file rewriting started");
        }
        LastSave => out.integer(persistence.saved_at / 1000),
        ReplicaOf | SlaveOf => replica_of(cx, args, out)?,
        Failover => failover(cx, args, out)?,
        Role => role(cx, out),
        ReplConf => replconf(cx, args, out)?,
        Sync => sync(cx, None, out)?,
        PSync if args.get(3).is_some_and(|word| word.eq_ignore_ascii_case(b"FAILOVER")) => take_over(cx, args, out)?,
        PSync => sync(cx, Some((args.at(1), args.integer(2)?)), out)?,
    }
    Ok(())
}

fn replica_of(cx: &mut Context<'_>, args: Args<'_>, out: &mut Reply) -> Outcome {
    if cx.engine.settings.cluster_enabled {
        return Err(CommandError::ReplicaOfInCluster);
    }
    if cx.engine.replication.handover.is_some() {
        return Err(CommandError::Handover("REPLICAOF not allowed while failing over."));
    }
    let primary = match (&*keyword(args.at(1)), &*keyword(args.at(2))) {
        (b"NO", b"ONE") => None,
        _ => Some(Primary {
            port: parse_i64(args.at(2))
                .and_then(|port| port.try_into().ok())
                .ok_or(CommandError::InvalidPrimary("port"))?,
            host: printable(args.at(1)).ok_or(CommandError::InvalidPrimary("host"))?,
        }),
    };
    match cx.engine.replication.upstream() {
        Some(upstream) if primary.as_ref() == Some(&upstream.primary) && !matches!(upstream.link, Link::Halted(_)) => {
            out.simple("OK Already connected to specified master");
        }
        None if primary.is_none() => out.ok(),
        _ => cx.defer(out, Request::Follow(primary)),
    }
    Ok(())
}

fn failover(cx: &mut Context<'_>, args: Args<'_>, out: &mut Reply) -> Outcome {
    let refuse = |reason| Err(CommandError::Handover(reason));
    if cx.engine.settings.cluster_enabled {
        return refuse("FAILOVER not allowed in cluster mode.");
    }
    let (mut heir, mut timeout, mut is_forced, mut options) = (None, None, false, args.options(1));
    let is_under_way = cx.engine.replication.handover.is_some();
    while let Some(option) = options.next_keyword() {
        match (&*option, options.remaining()) {
            (b"ABORT", 0) if args.len() == 2 && !is_under_way => return refuse("No failover in progress."),
            (b"ABORT", 0) if args.len() == 2 => {
                cx.defer(out, Request::AbortHandover);
                return Ok(());
            }
            (b"TIMEOUT", 1..) if timeout.is_none() => match options.integer()? {
                millis @ 1.. => timeout = Some(millis),
                _ => return refuse("FAILOVER timeout must be greater than 0"),
            },
            (b"TO", 2..) if heir.is_none() => heir = Some((options.value()?, options.integer()?)),
            (b"FORCE", _) if !is_forced => is_forced = true,
            _ => return Err(CommandError::Syntax),
        }
    }
    let feeds = cx.engine.replication.feeds();
    let is_heir = |feed: &&Feed| heir == Some((feed.address().as_bytes(), feed.greeting.port.into()));
    let heir = match feeds.iter().find(is_heir) {
        _ if is_under_way => return refuse("FAILOVER already in progress."),
        _ if !cx.engine.replication.is_primary() => return refuse("FAILOVER is not valid when server is a replica."),
        _ if feeds.is_empty() => return refuse("FAILOVER requires connected replicas."),
        _ if is_forced && (timeout.is_none() || heir.is_none()) => {
            return refuse("FAILOVER with force option requires both a timeout and target HOST and IP.");
        }
        None if heir.is_some() => return refuse("FAILOVER target HOST and PORT is not a replica."),
        Some(feed) if feed.phase != Phase::Streaming => return refuse("FAILOVER target replica is not online."),
        feed => feed.map(Feed::listening_address),
    };
    let deadline = cx.deadline_in_millis(timeout.unwrap_or(0))?;
    cx.engine.replication.handover = Some(Handover { heir, deadline, is_forced, has_turned: false });
    cx.engine.apply_expiry();
    cx.engine.ask_replicas_to_acknowledge();
    out.ok();
    Ok(())
}

/// The other end of FAILOVER: our primary asks to become our replica.
fn take_over(cx: &mut Context<'_>, args: Args<'_>, out: &mut Reply) -> Outcome {
    if cx.engine.settings.cluster_enabled || cx.engine.replication.is_primary() {
        return Err(CommandError::Handover("PSYNC FAILOVER can't be sent to a master."));
    }
    if args.at(1) != cx.engine.replication.history.id.as_bytes() {
        return Err(CommandError::Handover("PSYNC FAILOVER replid must match my replid."));
    }
    let next = args.integer(2)?;
    cx.engine.settings.replicaof = None;
    cx.engine.promote();
    sync(cx, Some((args.at(1), next)), out)
}

fn role(cx: &mut Context<'_>, out: &mut Reply) {
    let (replication, offset) = (&cx.engine.replication, cx.engine.keyspace.journal.head());
    let upstream = match &replication.role {
        Role::Primary => {
            let feeds: Vec<_> = replication.feeds.iter().filter(|feed| feed.phase == Phase::Streaming).collect();
            out.array(3);
            out.bulk("master");
            out.integer(offset);
            out.array(feeds.len());
            for feed in feeds {
                out.bulks([feed.address(), feed.greeting.port.to_string(), feed.acknowledged.unwrap_or(0).to_string()]);
            }
            return;
        }
        Role::Replica(upstream) => Some(upstream),
        Role::Idle => None,
    };
    out.array(5);
    out.bulk("slave");
    out.bulk(upstream.map_or("", |upstream| &upstream.primary.host));
    out.integer(upstream.map_or(0, |upstream| upstream.primary.port));
    out.bulk(match upstream.map(|upstream| &upstream.link) {
        Some(Link::Down) => "connect",
        Some(Link::Connecting) => "connecting",
        Some(Link::Copying) => "sync",
        Some(Link::Up(_)) => "connected",
        Some(Link::Halted(_)) | None => "none",
    });
    out.integer(if replication.is_current() { offset as i64 } else { -1 });
}

fn replconf(cx: &mut Context<'_>, args: Args<'_>, out: &mut Reply) -> Outcome {
    if args.len().is_multiple_of(2) {
        return Err(CommandError::Syntax);
    }
    let offset_at = |at| args.get(at).and_then(parse_i64).and_then(|offset| u64::try_from(offset).ok());
    // ACK and GETACK get no reply.
    match args.get(1).map(keyword).as_deref() {
        Some(b"ACK") => {
            let offset = offset_at(2).unwrap_or(0);
            cx.engine.note_acknowledgement(cx.session.id, offset, offset_at(4).unwrap_or(0), out);
            return Ok(());
        }
        Some(b"GETACK") => {
            cx.engine.replication.upstream().into_iter().for_each(|upstream| upstream.was_asked_to_acknowledge = true);
            return Ok(());
        }
        Some(b"SLOTWISE-IMPORT") if args.len() == 3 && args.at(2) == b"1" => {
            if !std::mem::replace(&mut cx.session.is_importer, true) {
                cx.engine.replication.importers.push(cx.session.id);
            }
            cx.engine.apply_expiry();
            cx.engine.adopt_viewpoint(cx.session);
            out.ok();
            return Ok(());
        }
        _ => {}
    }
    let (greeting, mut options) = (cx.session.greeting.get_or_insert_default(), args.options(1));
    while let Some(option) = options.next_keyword() {
        let (name, value) = (options.last(), options.value()?);
        match &*option {
            b"LISTENING-PORT" => greeting.port = integer_within(value, 0, u16::MAX.into())? as u16,
            b"IP-ADDRESS" => greeting.address = printable(value).filter(|address| !address.contains(',')),
            b"CAPA" => greeting.reads_marked_end |= value.eq_ignore_ascii_case(b"eof"),
            b"RDB-ONLY" => greeting.wants_copy_only = integer_within(value, 0, 1)? == 1,
            b"SLOTWISE-TICKET" => {
                greeting.ticket = Some(slotwise_gossip::Ticket::parse(value).ok_or(CommandError::Syntax)?)
            }
            _ => return Err(CommandError::quoting("ERR Unrecognized REPLCONF option: ", name, "")),
        }
    }
    out.ok();
    Ok(())
}

fn sync(cx: &mut Context<'_>, from: Option<(&[u8], i64)>, out: &mut Reply) -> Outcome {
    if !cx.engine.replication.is_current() {
        return Err(CommandError::NoPrimaryLink);
    }
    let ticket = cx.session.greeting.as_ref().and_then(|greeting| greeting.ticket);
    if ticket.is_some_and(|ticket| Some(ticket.reign) != cx.engine.cluster.as_ref().and_then(|cluster| cluster.reign)) {
        return Err(CommandError::OtherReign);
    }
    if cx.session.origin == Origin::Client {
        cx.engine.add_feed(cx.session, from, out);
    }
    Ok(())
}

pub fn wait(cx: &mut Context<'_>, args: Args<'_>, out: &mut Reply) -> Outcome {
    if !cx.engine.replication.is_primary() {
        return Err(CommandError::WaitOnReplica);
    }
    let (replicas, deadline) = (args.integer(1)?, deadline(cx, args.at(2))?);
    begin_wait(cx, out, replicas, None, deadline);
    Ok(())
}

pub fn wait_aof(cx: &mut Context<'_>, args: Args<'_>, out: &mut Reply) -> Outcome {
    let wants_local = integer_within(args.at(1), 0, 1)? == 1;
    let replicas = integer_within(args.at(2), 0, i64::MAX).map_err(|_| CommandError::NegativeReplicaCount)?;
    let deadline = deadline(cx, args.at(3))?;
    if !cx.engine.replication.is_primary() {
        return Err(CommandError::WaitAofOnReplica);
    }
    if wants_local && !cx.engine.settings.appendonly {
        return Err(CommandError::WaitAofWithoutLog);
    }
    begin_wait(cx, out, replicas, Some(wants_local), deadline);
    Ok(())
}

/// Replies once all that is in the journal is on this node's disk.
pub fn wait_for_disk(cx: &mut Context<'_>, out: &mut Reply) {
    cx.session.written_offset = cx.engine.keyspace.journal.head();
    begin_wait(cx, out, 0, Some(true), UnixMillis::MAX);
}

fn deadline(cx: &Context<'_>, timeout_ms: &[u8]) -> Outcome<UnixMillis> {
    let timeout = integer(timeout_ms).map_err(|_| CommandError::NamedNotInteger("timeout"))?;
    // Nothing waits inside a transaction.
    cx.deadline_in_millis(timeout).map(|deadline| if cx.is_nested { cx.now() } else { deadline })
}

fn begin_wait(cx: &mut Context<'_>, out: &mut Reply, replicas: i64, on_disk: Option<bool>, deadline: UnixMillis) {
    let waiter = Waiter { client: cx.session.id, offset: cx.session.written_offset, replicas, on_disk, deadline };
    if let Some(reply) = waiter.outcome(cx.engine) {
        return reply(out);
    }
    cx.engine.clients.block(cx.session, out);
    cx.engine.replication.waiters.push(waiter);
    cx.engine.ask_replicas_to_acknowledge();
}
