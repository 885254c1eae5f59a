//! CLIENT, which is about the router's own clients.

use std::fmt::Write;

use slotwise_proto::commands::ClientCommand;
use slotwise_proto::number::parse_i64;

use super::prelude::*;
use super::{is_word, tracking};
use crate::client::ReplyMode;
use crate::registry::{Handle, News};

pub async fn run(
    session: &mut Session,
    command: ClientCommand,
    spec: &Spec,
    args: Args<'_>,
    out: &mut Reply,
) -> Outcome {
    use ClientCommand as C;
    match command {
        C::Id => out.integer(session.handle.id),
        C::GetName => out.bulk_or_null(Some(&session.handle.labels().name).filter(|name| !name.is_empty())),
        C::Info => out.verbatim(describe(&session.handle)),
        C::List | C::Kill => list_or_kill(session, command == C::Kill, args, out).await?,
        C::Tracking | C::Caching | C::GetRedir | C::TrackingInfo => tracking::run(session, command, args, out).await?,
        C::Reply => match (&args.at(2).to_ascii_uppercase()[..], session.reply_mode) {
            (b"ON", _) => {
                session.reply_mode = ReplyMode::On;
                out.ok();
            }
            (b"OFF", _) | (b"SKIP", ReplyMode::Off) => session.reply_mode = ReplyMode::Off,
            (b"SKIP", _) => session.reply_mode = ReplyMode::SkipNext,
            _ => return Err(StockError::Syntax.into()),
        },
        C::SetName | C::SetInfo | C::NoTouch => set(session, command, args).await.map(|()| out.ok())?,
        _ => return Err(Error::AboutOneNode(spec.name)),
    }
    Ok(())
}

async fn set(session: &mut Session, command: ClientCommand, args: Args<'_>) -> Outcome {
    let (word, last) = (args.at(2), printable(args.at(args.len() - 1)));
    match (command, last) {
        (ClientCommand::SetName, name) => session.handle.labels().name = name?,
        (ClientCommand::NoTouch, _) => {
            let is_on = on_or_off(word)?;
            session.change_profile(|profile| profile.leaves_no_trace = is_on);
        }
        (_, Ok(name)) if is_word(word, "LIB-NAME") => session.handle.labels().library_name = name,
        (_, Ok(version)) if is_word(word, "LIB-VER") => session.handle.labels().library_version = version,
        // A node has the words for what is wrong.
        _ => return session.lane.ask(Target::Any, args.wire()).await.and(Err(StockError::Syntax.into())),
    }
    Ok(())
}

pub fn on_or_off(word: &[u8]) -> Outcome<bool> {
    ["OFF", "ON"].iter().position(|choice| is_word(word, choice)).map(|at| at == 1).ok_or(StockError::Syntax.into())
}

/// A word that cannot break a line of CLIENT LIST.
pub fn printable(word: &[u8]) -> Outcome<String> {
    String::from_utf8(word.to_vec())
        .ok()
        .filter(|_| word.iter().all(u8::is_ascii_graphic))
        .ok_or(StockError::BadClientName.into())
}

fn user_of(client: &Handle) -> String {
    Some(client.labels().user.clone()).filter(|user| !user.is_empty()).unwrap_or("default".into())
}

fn is_subscriber(client: &Handle) -> bool {
    client.labels().subscriptions != [0; 3]
}

fn describe(client: &Handle) -> String {
    let (labels, mut line) = (client.labels().clone(), String::new());
    let (age, [channels, patterns, shard_channels]) = (client.connected.elapsed().as_secs(), labels.subscriptions);
    let (flags, resp) = (if is_subscriber(client) { 'P' } else { 'N' }, 2 + u8::from(labels.is_resp3));
    _ = write!(line, "id={} addr={} laddr={} name={} ", client.id, client.address, client.local_address, labels.name);
    _ = write!(line, "age={age} flags={flags} db={} sub={channels} psub={patterns} ssub={shard_channels} ", labels.db);
    _ = write!(line, "user={} resp={resp} ", user_of(client));
    _ = writeln!(line, "lib-name={} lib-ver={}", labels.library_name, labels.library_version);
    line
}

async fn list_or_kill(session: &Session, kills: bool, args: Args<'_>, out: &mut Reply) -> Outcome {
    // A node judges the user's right to the command. Only a listing is harmless to pass on as it is.
    let nobody = i64::MAX.to_string();
    let trial = if kills { encode(&["CLIENT", "KILL", "ID", &nobody]) } else { args.wire().to_vec() };
    session.lane.ask(Target::Any, &trial).await?;
    let (mut clients, mut words) = (session.worker().common.registry.all(), args.from(2));
    let is_old_form = kills && words.len() == 1;
    let mut spares_self = kills && !is_old_form;
    while let Some(filter) = if is_old_form { (words.len() > 0).then_some(&b"ADDR"[..]) } else { words.next() } {
        let value = words.next().ok_or(StockError::Syntax)?;
        let is = |text: String| text.as_bytes() == value;
        let number = |word| parse_i64(word).map(|number| number as u64).ok_or(StockError::NotInteger.into());
        match &filter.to_ascii_uppercase()[..] {
            b"ID" => {
                let others = words.by_ref().take(if kills { 0 } else { usize::MAX });
                let ids = [value].into_iter().chain(others).map(number).collect::<Outcome<Vec<_>>>()?;
                clients.retain(|client| ids.contains(&client.id));
            }
            b"TYPE" if ["normal", "pubsub", "master", "replica", "slave"].iter().any(|kind| is_word(value, kind)) => {
                clients.retain(|client| is_word(value, if is_subscriber(client) { "pubsub" } else { "normal" }))
            }
            b"ADDR" if kills => clients.retain(|client| is(client.address.to_string())),
            b"LADDR" if kills => clients.retain(|client| is(client.local_address.to_string())),
            b"USER" if kills => clients.retain(|client| is(user_of(client))),
            b"MAXAGE" if kills => {
                number(value).map(|age| clients.retain(|it| it.connected.elapsed().as_secs() >= age))?
            }
            b"SKIPME" if kills && (is_word(value, "YES") || is_word(value, "NO")) => {
                spares_self = is_word(value, "YES")
            }
            _ => return Err(StockError::Syntax.into()),
        }
    }
    clients.retain(|client| !spares_self || client.id != session.handle.id);
    clients.iter().filter(|_| kills).for_each(|client| client.tell(News::Close));
    match (kills, is_old_form) {
        (false, _) => out.verbatim(clients.iter().map(|client| describe(client)).collect::<String>()),
        (true, false) => out.integer(clients.len()),
        (true, true) if clients.is_empty() => return Err(StockError::NoSuchClient.into()),
        (true, true) => out.ok(),
    }
    Ok(())
}
