//! CLIENT LIST and CLIENT KILL.

use std::fmt::Write;

use slotwise_proto::number::parse_i64;
use slotwise_store::UnixMillis;

use crate::client::{Origin, Peer, Session, State};
use crate::commands::prelude::*;
use crate::engine::Engine;

/// A line of CLIENT LIST.
pub fn describe(engine: &Engine, session: &Session, output: &Reply, unsent: usize) -> String {
    let (now, [channels, patterns, shard_channels]) = (engine.now(), session.subscriptions);
    let user = engine.acl.users[session.user].name.escape_ascii();
    let redirect = super::tracking::redirect(engine.tracking.trackers.get(&session.id));
    let letters = [
        (session.origin == Origin::Replica, 'S'),
        (session.is_monitor, 'O'),
        (session.origin == Origin::Primary, 'M'),
        (session.is_subscribed(), 'P'),
        (session.transaction.is_some(), 'x'),
        (matches!(session.state, State::Waiting | State::Blocked | State::Parked), 'b'),
        (session.is_tracking, 't'),
        (session.state == State::Closing, 'c'),
        (session.peer.address.port() == Peer::UNIX_PORT, 'U'),
        (session.reads_from_replica, 'r'),
        (session.is_eviction_exempt, 'e'),
        (session.leaves_no_trace, 'T'),
    ];
    let flags: String = letters.into_iter().filter_map(|(applies, letter)| applies.then_some(letter)).collect();
    let flags = if flags.is_empty() { "N" } else { &flags };
    let (queued, queued_bytes) =
        session.transaction.as_ref().map_or((-1, 0), |it| (it.len() as i64, it.queued_bytes()));
    let mut line = String::with_capacity(512);
    let Session { id, peer, name, db, unread_bytes, library_name, library_version, traffic, .. } = session;
    let (age, idle) = ((now - session.connected) / 1000, (now - session.last_active) / 1000);
    _ = write!(
        line,
        "id={} addr={} laddr={} fd={} ",
        id.number,
        session.address(&engine.settings),
        peer.local_address,
        peer.descriptor
    );
    _ = write!(line, "name={name} age={age} idle={idle} flags={flags} db={db} ");
    _ = write!(line, "sub={channels} psub={patterns} ssub={shard_channels} ");
    _ = write!(line, "multi={queued} watch={} ", session.watches.len());
    let room = output.bytes.capacity();
    _ = write!(line, "qbuf={unread_bytes} qbuf-free=0 argv-mem=0 multi-mem={queued_bytes} rbs={room} rbp={room} ");
    _ = write!(line, "obl={unsent} oll=0 omem={unsent} omem-shared=0 omem-unshared={unsent} ");
    _ = write!(line, "tot-mem={} ", session.footprint(output));
    _ = write!(
        line,
        "events={} cmd={} ",
        if unsent > 0 { "rw" } else { "r" },
        session.last_command.map_or("NULL", |spec| spec.name)
    );
    _ = write!(line, "user={user} redir={redirect} resp={} ", output.protocol as u8);
    _ = write!(line, "lib-name={library_name} lib-ver={library_version} io-thread=0 ");
    _ = writeln!(line, "tot-net-in={} tot-net-out={} tot-cmds={}", traffic.input, traffic.output, traffic.commands);
    line
}

/// The classes that CLIENT LIST and CLIENT KILL can select.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Class {
    Normal,
    Primary,
    Replica,
    PubSub,
}

impl Class {
    fn parse(word: &[u8]) -> Outcome<Self> {
        match &*keyword(word) {
            b"NORMAL" => Ok(Self::Normal),
            b"MASTER" => Ok(Self::Primary),
            b"REPLICA" | b"SLAVE" => Ok(Self::Replica),
            b"PUBSUB" => Ok(Self::PubSub),
            _ => Err(CommandError::quoting("ERR Unknown client type '", word, "'")),
        }
    }

    fn of(session: &Session) -> Self {
        match session.origin {
            Origin::Client if session.is_subscribed() => Self::PubSub,
            Origin::Client | Origin::Log | Origin::Source => Self::Normal,
            Origin::Primary => Self::Primary,
            Origin::Replica => Self::Replica,
        }
    }
}

pub fn list(cx: &mut Context<'_>, args: Args<'_>, out: &mut Reply) -> Outcome {
    let (class, numbers) = match (args.get(2).map(keyword).as_deref(), args.len()) {
        (None, _) => (None, None),
        (Some(b"TYPE"), 4) => (Some(Class::parse(args.at(3))?), None),
        (Some(b"ID"), 4..) => {
            let numbers = args.from(3).map(|word| parse_i64(word).ok_or(CommandError::InvalidClientId));
            (None, Some(numbers.collect::<Outcome<foldhash::HashSet<_>>>()?))
        }
        _ => return Err(CommandError::Syntax),
    };
    let others =
        cx.engine.clients.iter().map(|client| (&client.session, &client.output.reply, client.output.unsent_len()));
    let mut chosen: Vec<_> = others.chain([(&*cx.session, &*out, out.bytes.len())]).collect();
    chosen.retain(|(session, ..)| {
        class.is_none_or(|class| class == Class::of(session))
            && numbers.as_ref().is_none_or(|numbers| numbers.contains(&(session.id.number as i64)))
    });
    chosen.sort_by_key(|(session, ..)| session.id.number);
    let text: String =
        chosen.into_iter().map(|(session, output, unsent)| describe(cx.engine, session, output, unsent)).collect();
    out.verbatim(text);
    Ok(())
}

#[derive(Default)]
struct KillFilter<'a> {
    number: Option<u64>,
    class: Option<Class>,
    user: Option<usize>,
    address: Option<&'a [u8]>,
    local_address: Option<&'a [u8]>,
    min_age_seconds: Option<i64>,
    includes_self: bool,
}

impl<'a> KillFilter<'a> {
    fn parse(engine: &Engine, args: Args<'a>) -> Outcome<Self> {
        let (mut filter, mut options) = (Self::default(), args.options(2));
        while let Some(option) = options.next_keyword() {
            let value = options.value()?;
            match (&*option, parse_i64(value)) {
                (b"ID", Some(number @ 1..)) => filter.number = Some(number as u64),
                (b"ID", _) => return Err(CommandError::MustBePositive("client-id")),
                (b"MAXAGE", age @ Some(1..)) => filter.min_age_seconds = age,
                (b"MAXAGE", Some(_)) => return Err(CommandError::MustBePositive("maxage")),
                (b"MAXAGE", None) => return Err(CommandError::NamedNotInteger("maxage")),
                (b"TYPE", _) => filter.class = Some(Class::parse(value)?),
                (b"ADDR", _) => filter.address = Some(value),
                (b"LADDR", _) => filter.local_address = Some(value),
                (b"USER", _) if let Some(&user) = engine.acl.numbers.get(value) => filter.user = Some(user),
                (b"USER", _) => return Err(CommandError::quoting("ERR No such user '", value, "'")),
                (b"SKIPME", _) if value.eq_ignore_ascii_case(b"yes") => filter.includes_self = false,
                (b"SKIPME", _) if value.eq_ignore_ascii_case(b"no") => filter.includes_self = true,
                _ => return Err(CommandError::Syntax),
            }
        }
        Ok(filter)
    }

    fn selects(&self, session: &Session, now: UnixMillis) -> bool {
        self.number.is_none_or(|number| number == session.id.number)
            && self.user.is_none_or(|user| user == session.user)
            && self.class.is_none_or(|class| class == Class::of(session))
            && self.address.is_none_or(|address| address == session.peer.address.to_string().as_bytes())
            && self.local_address.is_none_or(|address| address == session.peer.local_address.to_string().as_bytes())
            && self.min_age_seconds.is_none_or(|age| (now - session.connected) / 1000 >= age)
    }
}

pub fn kill(cx: &mut Context<'_>, args: Args<'_>, out: &mut Reply) -> Outcome {
    let is_old_form = args.len() == 3;
    let filter = match is_old_form {
        true => KillFilter { address: Some(args.at(2)), includes_self: true, ..KillFilter::default() },
        false => KillFilter::parse(cx.engine, args)?,
    };
    let others = cx.engine.clients.iter().filter(|client| !client.is_finished()).map(|client| &client.session);
    let victims: Vec<_> =
        others.filter(|session| filter.selects(session, cx.now())).map(|session| session.id).collect();
    victims.iter().for_each(|&id| cx.engine.clients.kill(id));
    let is_suicide = filter.includes_self && filter.selects(cx.session, cx.now());
    if is_suicide {
        cx.session.close_after_replies();
    }
    match (is_old_form, victims.len() + usize::from(is_suicide)) {
        (true, 0) => return Err(CommandError::NoSuchClient),
        (true, _) => out.ok(),
        (false, count) => out.integer(count),
    }
    Ok(())
}
