//! A request's words without its passwords.

use slotwise_proto::commands::{AclCommand, ConfigCommand, ConnectionCommand, Id};

use crate::args::Args;

pub(super) fn redacted(args: Args<'_>) -> impl Iterator<Item = &[u8]> {
    (0..args.len()).map(move |at| if is_secret(args, at) { b"(redacted)" } else { args.at(at) })
}

fn is_secret(args: Args<'_>, at: usize) -> bool {
    let follows = |word: &str, gap: usize| at > gap && args.at(at - gap).eq_ignore_ascii_case(word.as_bytes());
    match args.spec.id {
        Id::Connection(ConnectionCommand::Auth) => at >= 1,
        Id::Connection(ConnectionCommand::Hello) => follows("auth", 1) || follows("auth", 2),
        Id::Acl(AclCommand::SetUser | AclCommand::Share | AclCommand::GetUser | AclCommand::DelUser) => at >= 2,
        Id::Config(ConfigCommand::Set | ConfigCommand::Share) => {
            at > 2 && slotwise_settings::is_secret(args.at(at - 1))
        }
        _ if args.spec.name == "migrate" => follows("auth", 1) || follows("auth2", 1) || follows("auth2", 2),
        _ if args.spec.name == "replconf" => follows("slotwise-ticket", 1),
        _ if args.spec.name == "cluster|syncslots" => follows("begin", 2),
        _ => false,
    }
}
