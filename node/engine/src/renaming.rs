//! `rename-command`. A request under a new name runs as one under the real name, which is what the journal gets.

use slotwise_proto::commands::{Spec, lookup};
use slotwise_proto::resp::{Args, OwnedArgs};
use slotwise_settings::Settings;

use crate::acl;
use crate::client::Session;

/// Whether the real name of a command or subcommand is closed to this client.
#[inline]
pub(crate) fn is_hidden(settings: &Settings, session: &Session, spec: &Spec) -> bool {
    let is_it = |command| spec.name.split('|').next() == Some(command);
    settings.renamed_commands.iter().any(|renaming| is_it(renaming.command))
        && !session.origin.is_journal()
        && session.user != acl::NODE
}

/// Whether a request is under a real name that is closed to this client.
pub(crate) fn names_hidden(settings: &Settings, session: &Session, words: Args<'_>) -> bool {
    lookup(words.at(0)).is_some_and(|spec| is_hidden(settings, session, spec))
}

/// The request under its command's real name, if it uses a new one.
#[inline]
pub(crate) fn translate(settings: &Settings, words: Args<'_>) -> Option<OwnedArgs> {
    let is_called = |alias: &[u8]| !alias.is_empty() && alias.eq_ignore_ascii_case(words.at(0));
    let name = settings.renamed_commands.iter().find(|renaming| is_called(&renaming.alias))?.command.as_bytes();
    Some(OwnedArgs::new((0..words.len()).map(|at| if at == 0 { name } else { words.at(at) })))
}
