//! Logging in, and the rest of a connection's own state.

use slotwise_proto::commands::{ClusterCommand, ConnectionCommand};
use slotwise_proto::number::parse_i64;

use super::prelude::*;
use super::{client, is_word, tracking};
use crate::client::ReplyMode;
use crate::upstream::Profile;

pub async fn run(session: &mut Session, command: ConnectionCommand, args: Args<'_>, out: &mut Reply) -> Outcome {
    use ConnectionCommand::*;
    match command {
        Ping if args.len() > 2 => return Err(StockError::Arity("ping").into()),
        Ping if session.is_listening() => out.bulks([b"pong", args.get(1).unwrap_or_default()]),
        Ping if args.len() == 1 => out.simple("PONG"),
        Ping | Echo => out.bulk(args.at(1)),
        Auth if args.len() > 3 => return Err(StockError::Syntax.into()),
        Auth => log_in(session, args.from(1).map(<[u8]>::to_vec).collect()).await.map(|()| out.ok())?,
        Hello => hello(session, args, out).await?,
        Select => select(session, args).await.map(|()| out.ok())?,
        Reset => reset(session, out),
        Quit => out.ok(),
    }
    Ok(())
}

/// Has a node judge a login, or with none the anonymous user. The shared connections cannot be asked: they stay logged
/// in when a password changes.
pub async fn log_in(session: &mut Session, login: Vec<Vec<u8>>) -> Outcome {
    let is_remote = !session.handle.address.ip().to_canonical().is_loopback();
    if is_remote && session.worker().common.config.protected_mode {
        match try_login(session, &[]).await {
            Ok(()) => return Err(Error::ProtectedMode),
            Err(Error::Relayed(line)) if line.starts_with(b"-NOAUTH") => {}
            Err(error) => return Err(error),
        }
    }
    try_login(session, &login).await?;
    session.is_admitted = true;
    session.change_profile(|profile| profile.login = login);
    Ok(())
}

async fn try_login(session: &Session, login: &[Vec<u8>]) -> Outcome {
    let _turn = session.worker().logins.acquire().await;
    let lane = session.worker().lane(&Profile { is_for_logins: true, ..Profile::default() });
    let auth = Profile { login: login.to_vec(), ..Profile::default() }.auth_request();
    let mut exchange = Exchange::exclusive(false);
    // Redis leaves a failed AUTH unanswered if it has other replies to send, so that goes alone.
    match auth {
        Some(request) => exchange.send(&lane, Order::read(Target::Any), &request),
        None => exchange.send(&lane, Order { skipped: 1, ..Order::read(Target::Any) }, b"RESET\r\nPING\r\n"),
    }
    let reply = exchange.only_reply(&lane).await;
    exchange.give_back(&lane);
    // These come after the check of the password.
    let has_passed = login.is_empty() && (reply.starts_with(b"-BUSY") || reply.starts_with(b"-NOPERM"));
    if has_passed { Ok(()) } else { checked(reply).map(drop) }
}

async fn select(session: &mut Session, args: Args<'_>) -> Outcome {
    let db = parse_i64(args.at(1)).and_then(|db| u16::try_from(db).ok()).map_or(0, usize::from);
    if args.at(1) != b"0" {
        // The node knows which databases there are. A SELECT that it accepts names the lane's own, so the shared
        // connection stays as it is.
        session.worker().lane(&Profile { db, ..session.lane.profile.clone() }).ask(Target::Any, args.wire()).await?;
    }
    session.change_profile(|profile| profile.db = db);
    Ok(())
}

async fn hello(session: &mut Session, args: Args<'_>, out: &mut Reply) -> Outcome {
    let is_resp3 = match args.get(1).map(parse_i64) {
        None => out.is_resp3(),
        Some(Some(version @ (2 | 3))) => version == 3,
        Some(Some(_)) => return Err(StockError::UnsupportedProtocol.into()),
        Some(None) => return Err(StockError::ProtocolNotInteger.into()),
    };
    let (mut login, mut name, mut options) = (None, None, args.from(2));
    while let Some(option) = options.next() {
        match options.len() {
            2.. if is_word(option, "AUTH") => login = Some(options.by_ref().take(2).map(<[u8]>::to_vec).collect()),
            1.. if is_word(option, "SETNAME") => name = options.next().map(client::printable).transpose()?,
            _ => return Err(Error::HelloOption(String::from_utf8_lossy(option).into())),
        }
    }
    if let Some(login) = login {
        log_in(session, login).await?;
    } else if !session.is_admitted {
        log_in(session, Vec::new()).await.map_err(|error| match error {
            Error::Relayed(line) if line.starts_with(b"-NOAUTH") => StockError::HelloNoAuth.into(),
            error => error,
        })?;
    }
    if let Some(name) = name {
        session.handle.labels().name = name;
    }
    session.change_profile(|profile| profile.is_resp3 = is_resp3);
    out.protocol = session.protocol();
    out.map(7);
    ["server", "redis", "version", &session.worker().map().redis_version, "proto"]
        .into_iter()
        .for_each(|it| out.bulk(it));
    out.integer(out.protocol as u8);
    out.bulk("id");
    out.integer(session.handle.id);
    ["mode", "standalone", "role", "master", "modules"].into_iter().for_each(|text| out.bulk(text));
    out.array(0);
    Ok(())
}

fn reset(session: &mut Session, out: &mut Reply) {
    tracking::stop(session);
    (session.transaction, session.watch, session.subscriptions) = (None, None, None);
    (session.is_admitted, session.reply_mode) = (false, ReplyMode::On);
    session.enter_lane(Session::first_profile(session.worker()));
    let mut labels = session.handle.labels();
    (labels.name, labels.subscriptions) = Default::default();
    out.protocol = session.protocol();
    out.simple("RESET");
}

/// READONLY and READWRITE. To the rest of CLUSTER, the router is a Redis without a cluster.
pub fn choose_readers(session: &mut Session, command: ClusterCommand, out: &mut Reply) -> Outcome {
    if !matches!(command, ClusterCommand::ReadOnly | ClusterCommand::ReadWrite) {
        return Err(StockError::ClusterDisabled.into());
    }
    session.change_profile(|profile| profile.reads_from_replicas = command == ClusterCommand::ReadOnly);
    out.ok();
    Ok(())
}
