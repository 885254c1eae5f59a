//! ACL: managing users.

use slotwise_proto::commands::{self, AclCommand, Categories};
use slotwise_proto::resp::OwnedArgs;

use super::prelude::*;
use crate::acl::{DEFAULT_NAME, Denial, User, category, has_space};
use crate::request::{self, Request};

pub fn handle(command: AclCommand, cx: &mut Context<'_>, args: Args<'_>, out: &mut Reply) -> Outcome {
    use AclCommand::*;
    match command {
        Cat | GenPass | Log if args.len() > 3 => return Err(args.wrong_subcommand_arity()),
        Cat => match args.get(2) {
            None => out.bulks(Categories::all().names().collect::<Vec<_>>()),
            Some(name) => {
                let wanted =
                    category(name).ok_or_else(|| CommandError::quoting("ERR Unknown category '", name, "'"))?;
                let members = commands::all_with_subcommands().filter(|spec| spec.categories().contains(wanted));
                out.bulks(members.map(|spec| spec.name).collect::<Vec<_>>());
            }
        },
        GenPass => match args.get(2).map_or(Ok(256), crate::args::integer)? {
            bits @ 1..=4096 => out.bulk(&hex::encode(rand::random::<[u8; 512]>())[..(bits as usize).div_ceil(4)]),
            _ => return Err(CommandError::PasswordBits),
        },
        WhoAmI => out.bulk(&cx.user().name),
        Users => out.bulks(cx.engine.acl.numbers.keys()),
        List => out.bulks(cx.engine.describe_users()),
        GetUser => match cx.engine.acl.find(args.at(2)) {
            Some(user) => write_user(user, out),
            None => out.null(),
        },
        SetUser => {
            cx.engine.set_user(changed_user(cx, args)?);
            out.ok();
        }
        Share => share(cx, args, out)?,
        Unshare if args.at(2) == DEFAULT_NAME => return Err(CommandError::DefaultUserStays),
        Unshare => cx.share(b"acl|deluser", args, out, request::Share::User(args.at(2).into(), None))?,
        DelUser => out.integer(delete_users(cx, args)?),
        DryRun => dry_run(cx, args, out)?,
        Log if args.get(2).is_some_and(|word| word.eq_ignore_ascii_case(b"RESET")) => {
            cx.engine.acl.log.clear();
            out.ok();
        }
        Log => {
            cx.engine.acl.log.write(args.get(2).map_or(Ok(10), crate::args::integer)?.max(0) as usize, cx.now(), out)
        }
        Load | Save if cx.engine.settings.aclfile.is_none() => return Err(CommandError::NoAclFile),
        Load => cx.defer(out, Request::LoadUsers),
        Save => cx.defer(out, Request::SaveUsers),
        Help => super::help::help(args, out)?,
    }
    Ok(())
}

fn changed_user(cx: &Context<'_>, args: Args<'_>) -> Outcome<User> {
    let (name, all_channels) = (args.at(2), cx.engine.settings.acl_pubsub_default);
    if has_space(name) {
        return Err(CommandError::BadUserName);
    }
    let new = User::new(name, all_channels);
    cx.engine.acl.find(name).unwrap_or(&new).with_rules(args.from(3), all_channels)
}

fn share(cx: &mut Context<'_>, args: Args<'_>, out: &mut Reply) -> Outcome {
    let user = changed_user(cx, args)?;
    let is_open = user.is_enabled && !user.needs_password && user.is_unrestricted;
    if user.name == DEFAULT_NAME && !is_open && cx.engine.settings.bus_secret().is_none() {
        return Err(CommandError::NodesNeedDefaultUser);
    }
    cx.share(b"acl|setuser", args, out, request::Share::User(user.name.clone(), Some(user.describe())))
}

fn delete_users(cx: &mut Context<'_>, args: Args<'_>) -> Outcome<usize> {
    if args.from(2).any(|name| name == DEFAULT_NAME) {
        return Err(CommandError::DefaultUserStays);
    }
    let deleted: Vec<_> = args.from(2).filter_map(|name| cx.engine.delete_user(name)).collect();
    if deleted.contains(&cx.session.user) {
        cx.session.log_out();
        cx.session.close_after_replies();
    }
    Ok(deleted.len())
}

fn write_user(user: &User, out: &mut Reply) {
    let write_parts = |parts: [Vec<u8>; 3], out: &mut Reply| {
        for (name, rules) in ["commands", "keys", "channels"].into_iter().zip(parts) {
            out.bulk(name);
            out.bulk(rules);
        }
    };
    out.map(6);
    out.bulk("flags");
    out.set(user.flags().len());
    user.flags().into_iter().for_each(|flag| out.bulk(flag));
    out.bulk("passwords");
    out.bulks(user.digests.iter().map(hex::encode));
    write_parts(user.selectors[0].describe_parts(), out);
    out.bulk("selectors");
    out.array(user.selectors.len() - 1);
    for selector in &user.selectors[1..] {
        out.map(3);
        write_parts(selector.describe_parts(), out);
    }
}

fn dry_run(cx: &mut Context<'_>, args: Args<'_>, out: &mut Reply) -> Outcome {
    let user =
        cx.engine.acl.find(args.at(2)).ok_or_else(|| CommandError::quoting("ERR User '", args.at(2), "' not found"))?;
    let request = OwnedArgs::new(args.from(3));
    let words = request.args();
    let spec = crate::dispatch::find(words)
        .ok_or_else(|| CommandError::quoting("ERR Command '", args.at(3), "' not found"))?;
    if !spec.accepts(words.len()) {
        return Err(CommandError::Arity(spec.name));
    }
    let (verb, object, noun) = match user.check(spec, words) {
        Ok(()) => {
            out.ok();
            return Ok(());
        }
        Err(Denial::Command) => ("run", spec.name.as_bytes(), "command"),
        Err(Denial::Key(position)) => ("access", words.at(position), "key"),
        Err(Denial::Channel(position)) => ("access", words.at(position), "channel"),
    };
    let middle = format!(" has no permissions to {verb} the '");
    out.bulk([b"User ", &user.name[..], middle.as_bytes(), object, b"' ", noun.as_bytes()].concat());
    Ok(())
}
