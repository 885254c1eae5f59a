//! Commands on the client's own connection.

use slotwise_proto::commands::ConnectionCommand;
use slotwise_proto::number::parse_i64;
use slotwise_proto::resp::Protocol;

use super::client::printable;
use super::prelude::*;
use crate::acl;
use crate::args::integer_within;
use crate::client::ReplyMode;

pub fn handle(command: ConnectionCommand, cx: &mut Context<'_>, args: Args<'_>, out: &mut Reply) -> Outcome {
    use ConnectionCommand::*;
    match command {
        Ping if args.len() > 2 => return Err(args.wrong_arity()),
        Ping if cx.session.is_subscribed() && !out.is_resp3() => out.bulks([b"pong", args.get(1).unwrap_or_default()]),
        Ping if args.len() == 1 => out.bytes.extend_from_slice(b"+PONG\r\n"),
        Ping | Echo => out.bulk(args.at(1)),
        Auth => auth(cx, args, out)?,
        Hello => hello(cx, args, out)?,
        Select => {
            cx.session.db = database_number(cx, args.at(1))?;
            out.ok();
        }
        Reset => reset(cx, out),
        Quit => {
            cx.session.close_after_replies();
            out.ok();
        }
    }
    Ok(())
}

pub fn database_number(cx: &Context<'_>, word: &[u8]) -> Outcome<usize> {
    let number = usize::try_from(integer_within(word, i32::MIN.into(), i32::MAX.into())?).ok();
    number.filter(|&number| number < cx.engine.keyspace.dbs().len()).ok_or(CommandError::NoSuchDatabase)
}

fn auth(cx: &mut Context<'_>, args: Args<'_>, out: &mut Reply) -> Outcome {
    match args.len() {
        2 if !cx.engine.acl.users[acl::DEFAULT].needs_password => return Err(CommandError::NoPasswordSet),
        2 => cx.log_in(acl::DEFAULT_NAME, args.at(1))?,
        3 => cx.log_in(args.at(1), args.at(2))?,
        _ => return Err(CommandError::Syntax),
    }
    out.ok();
    Ok(())
}

fn hello(cx: &mut Context<'_>, args: Args<'_>, out: &mut Reply) -> Outcome {
    let protocol = match args.get(1).map(parse_i64) {
        None => out.protocol,
        Some(Some(2)) => Protocol::Resp2,
        Some(Some(3)) => Protocol::Resp3,
        Some(Some(_)) => return Err(CommandError::UnsupportedProtocol),
        Some(None) => return Err(CommandError::ProtocolNotInteger),
    };
    let (mut credentials, mut name, mut options) = (None, None, args.options(2));
    while let Some(option) = options.next_keyword() {
        match (&*option, options.remaining()) {
            (b"AUTH", 2..) => credentials = Some((options.value()?, options.value()?)),
            (b"SETNAME", 1..) => name = Some(printable(options.value()?).ok_or(CommandError::BadClientName)?),
            _ => return Err(CommandError::quoting("ERR Syntax error in HELLO option '", options.last(), "'")),
        }
    }
    if let Some((user, password)) = credentials {
        cx.log_in(user, password)?;
    }
    if cx.session.needs_auth(&cx.engine.acl) {
        return Err(CommandError::HelloNoAuth);
    }
    if let Some(name) = name {
        cx.session.name = name;
    }

    out.protocol = protocol;
    let pair = |out: &mut Reply, name, value| [name, value].into_iter().for_each(|text: &str| out.bulk(text));
    out.map(8);
    pair(out, "server", "redis");
    pair(out, "version", crate::REDIS_VERSION);
    out.bulk("proto");
    out.integer(protocol as u8);
    out.bulk("id");
    out.integer(cx.session.id.number);
    pair(out, "mode", super::info::mode(cx.engine));
    pair(out, "role", if cx.engine.replication.is_primary() { "master" } else { "replica" });
    out.bulk("modules");
    out.array(0);
    pair(out, "slotwise_version", crate::VERSION);
    Ok(())
}

fn reset(cx: &mut Context<'_>, out: &mut Reply) {
    super::transaction::discard(cx);
    super::client::tracking::stop(cx);
    cx.engine.pubsub.forget(cx.session.id);
    if std::mem::take(&mut cx.session.is_monitor) {
        cx.engine.set_monitor(cx.session.id, false);
    }
    cx.engine.keyspace.usage.is_touching = true;
    let session = &mut *cx.session;
    (session.subscriptions, session.leaves_no_trace, session.is_eviction_exempt) = ([0; 3], false, false);
    session.db = 0;
    session.reads_from_replica = false;
    session.name.clear();
    session.reply_mode = ReplyMode::On;
    (session.user, session.is_authenticated) = (acl::DEFAULT, cx.engine.acl.is_open());
    out.protocol = Protocol::Resp2;
    out.simple("RESET");
}
