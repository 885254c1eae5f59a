//! Users and their permissions, in the language of Redis's ACL.

mod log;
mod selector;
mod user;

use std::collections::BTreeMap;

pub(crate) use log::Refusal;
pub(crate) use selector::{Denial, category, has_space};
use slab::Slab;
use slotwise_gossip::login_proof;
use slotwise_proto::resp::Reply;
use slotwise_settings::Settings;
use subtle::ConstantTimeEq;
pub(crate) use user::User;

use crate::args::Args;
use crate::client::{Origin, Session};
use crate::context::Context;
use crate::engine::Engine;
use crate::error::{CommandError, Outcome};
use crate::pubsub::Topic;

pub(crate) const DEFAULT_NAME: &[u8] = b"default";
/// The number of the user as which every connection starts.
pub(crate) const DEFAULT: usize = 0;

/// The number of the user as which another node of the cluster logs in. It is not listed, and may do anything.
pub(crate) const NODE: usize = 1;
/// The name with which it does. No other user's can hold a space.
pub const NODE_LOGIN: &str = "cluster node";

pub(crate) struct Acl {
    /// A session holds its user's number. A user's clients are closed before its number is free again.
    pub users: Slab<User>,
    pub numbers: BTreeMap<Vec<u8>, usize>,
    pub log: log::Log,
    /// The `requirepass` that the default user was last given.
    requirepass: Option<Vec<u8>>,
}

fn default_user() -> User {
    almighty(DEFAULT_NAME)
}

fn almighty(name: &[u8]) -> User {
    let rules = ["on", "nopass", "~*", "&*", "+@all"].map(str::as_bytes);
    User::new(name, true).with_rules(rules.into_iter(), true).expect("the rules are valid")
}

impl Default for Acl {
    fn default() -> Self {
        let users = [(DEFAULT, default_user()), (NODE, almighty(b"(node)"))];
        let (users, numbers) = (users.into_iter().collect(), [(DEFAULT_NAME.to_vec(), DEFAULT)].into());
        Self { users, numbers, log: log::Log::default(), requirepass: None }
    }
}

impl Acl {
    /// Whether a new connection may run commands without logging in.
    #[inline]
    pub fn is_open(&self) -> bool {
        self.users[DEFAULT].is_enabled && !self.users[DEFAULT].needs_password
    }

    pub fn find(&self, name: &[u8]) -> Option<&User> {
        self.numbers.get(name).map(|&number| &self.users[number])
    }

    /// `requirepass` is the default user's one password.
    pub fn apply_settings(&mut self, settings: &Settings) {
        if self.requirepass != settings.requirepass {
            self.requirepass.clone_from(&settings.requirepass);
            self.users[DEFAULT] = self.with_requirepass(&self.users[DEFAULT]);
        }
    }

    fn with_requirepass(&self, user: &User) -> User {
        let rule = self.requirepass.as_ref().map_or(b"nopass".to_vec(), |password| [b">", &password[..]].concat());
        user.with_rules([b"resetpass", &rule[..]].into_iter(), false).expect("the rules are valid")
    }
}

impl Engine {
    /// Adds or replaces a user. Its clients that listen to channels which it may no longer hear are closed.
    pub(crate) fn set_user(&mut self, user: User) {
        let number = *self.acl.numbers.entry(user.name.clone()).or_insert_with(|| self.acl.users.insert(user.clone()));
        let may_hear = |session: &Session, topic| {
            let allows = |name: &[u8]| {
                user.selectors.iter().any(|selector| selector.allows_channel(name, topic == Topic::Pattern))
            };
            self.pubsub.names_of(session.id, topic).iter().all(|name| allows(name))
        };
        let sessions = self.clients.iter().map(|client| &client.session).filter(|session| session.user == number);
        let deafened = sessions.filter(|session| !Topic::ALL.into_iter().all(|topic| may_hear(session, topic)));
        deafened.map(|session| session.id).collect::<Vec<_>>().into_iter().for_each(|client| self.clients.kill(client));
        self.acl.users[number] = user;
    }

    /// Deletes a user other than the default one and closes its clients, apart from the running one.
    pub(crate) fn delete_user(&mut self, name: &[u8]) -> Option<usize> {
        let number = self.acl.numbers.remove(name)?;
        for id in self
            .clients
            .iter()
            .filter(|client| client.session.user == number)
            .map(|client| client.id())
            .collect::<Vec<_>>()
        {
            self.clients.get_mut(id).into_iter().for_each(|client| client.session.log_out());
            self.clients.kill(id);
        }
        self.acl.users.remove(number);
        Some(number)
    }

    /// Replaces all users by those that the lines declare, each as `user NAME RULE...`, or changes nothing.
    /// An error comes with the number of its line.
    pub fn load_users(&mut self, lines: &[Vec<Vec<u8>>]) -> Result<(), (usize, String)> {
        let (all_channels, mut users) = (self.settings.acl_pubsub_default, BTreeMap::new());
        for (line, words) in (1..).zip(lines).filter(|(_, words)| !words.is_empty()) {
            let (name, rules) = match &words[..] {
                [first, name, rules @ ..] if first.eq_ignore_ascii_case(b"user") && !has_space(name) => (name, rules),
                _ => return Err((line, "it should start with user keyword followed by the username".into())),
            };
            let user = User::new(name, all_channels).with_rules(rules.iter().map(Vec::as_slice), all_channels);
            // The rule itself is not quoted, since it may be a password.
            let cause = |error: CommandError| {
                error.to_string().rsplit_once("': ").map_or("Unmatched parenthesis", |it| it.1).to_owned()
            };
            if users.insert(name.clone(), user.map_err(|error| (line, cause(error)))?).is_some() {
                return Err((line, format!("Duplicate user '{}' found", name.escape_ascii())));
            }
        }
        users.entry(DEFAULT_NAME.to_vec()).or_insert_with(|| self.acl.with_requirepass(&default_user()));
        let gone: Vec<_> = self.acl.numbers.keys().filter(|name| !users.contains_key(*name)).cloned().collect();
        gone.iter().for_each(|name| _ = self.delete_user(name));
        users.into_values().for_each(|user| self.set_user(user));
        Ok(())
    }

    /// Makes a user what a line of `ACL LIST` says, or with none deletes it.
    pub fn adopt_user(&mut self, name: &[u8], line: Option<&[u8]>) -> Outcome {
        match line {
            Some(line) => {
                self.set_user(User::new(name, false).with_rules(line.split(|&byte| byte == b' ').skip(2), false)?)
            }
            None if name == DEFAULT_NAME => return Err(CommandError::DefaultUserStays),
            None => _ = self.delete_user(name),
        }
        Ok(())
    }

    /// A line for each user, by name, which [`Engine::load_users`] reads back.
    pub fn describe_users(&self) -> Vec<Vec<u8>> {
        self.acl.numbers.values().map(|&number| self.acl.users[number].describe()).collect()
    }

    /// As [`Engine::describe_users`], without a default user that `requirepass` says all about.
    pub fn describe_declared_users(&self) -> Vec<Vec<u8>> {
        let implied = self.acl.with_requirepass(&default_user()).describe();
        self.describe_users().into_iter().filter(|line| *line != implied).collect()
    }
}

impl Context<'_> {
    pub(crate) fn user(&self) -> &User {
        &self.engine.acl.users[self.session.user]
    }

    /// Whether the client has logged in if it must, and its user may make this request.
    #[inline(always)]
    pub(crate) fn authorize(&mut self, args: Args<'_>) -> Outcome {
        if self.is_unrestricted() { Ok(()) } else { self.check_permission(args) }
    }

    #[inline(always)]
    pub(crate) fn is_unrestricted(&self) -> bool {
        self.session.is_authenticated && self.user().is_unrestricted
    }

    #[inline(never)]
    fn check_permission(&mut self, args: Args<'_>) -> Outcome {
        if self.session.origin.is_journal() {
            return Ok(());
        }
        if self.session.needs_auth(&self.engine.acl)
            && !args.spec.flags.contains(slotwise_proto::commands::Flags::NO_AUTH)
        {
            return Err(CommandError::NoAuth);
        }
        let Err(denial) = self.user().check(args.spec, *args) else { return Ok(()) };
        let (reason, object, error) = match denial {
            Denial::Command => {
                let after = format!(" has no permissions to run the '{}' command", args.spec.name);
                ("command", args.spec.name.as_bytes(), CommandError::quoting("NOPERM User ", &self.user().name, after))
            }
            Denial::Key(position) => ("key", args.at(position), CommandError::NoPermission("key")),
            Denial::Channel(position) => ("channel", args.at(position), CommandError::NoPermission("channel")),
        };
        self.log_refusal(reason, object, self.user().name.clone());
        Err(error)
    }

    pub(crate) fn log_in(&mut self, name: &[u8], password: &[u8]) -> Outcome {
        let (acl, settings) = (&self.engine.acl, &self.engine.settings);
        if let Some(secret) =
            settings.bus_secret().filter(|_| settings.cluster_enabled && name == NODE_LOGIN.as_bytes())
        {
            // No other connection to any node gets the same challenge, so an answer that is overheard is of no use.
            let challenge = format!("{}-{}", self.engine.run_id, self.session.id.number);
            if password.is_empty() {
                return Err(CommandError::Challenge(challenge.into()));
            }
            if login_proof(secret, &challenge).as_bytes().ct_eq(password).into() {
                (self.session.user, self.session.is_authenticated) = (NODE, true);
                return Ok(());
            }
        }
        let Some(&number) = acl.numbers.get(name).filter(|&&number| acl.users[number].accepts(password)) else {
            self.log_refusal("auth", b"AUTH", name.to_vec());
            return Err(CommandError::WrongPassword);
        };
        (self.session.user, self.session.is_authenticated) = (number, true);
        Ok(())
    }

    /// Whether a command may read keys that it does not name.
    pub(crate) fn may_read_any_key(&self, args: Args<'_>) -> bool {
        let allows =
            |selector: &selector::Selector| selector.reads_all_keys() && selector.check(args.spec, *args).is_ok();
        self.session.origin != Origin::Client || self.user().selectors.iter().any(allows)
    }

    fn log_refusal(&mut self, reason: &'static str, object: &[u8], user: Vec<u8>) {
        let is_in_exec = self.session.last_command.is_some_and(|spec| spec.name == "exec");
        let context = match (self.is_nested, self.session.transaction.is_some() || is_in_exec) {
            (true, _) => "lua",
            (_, true) => "multi",
            _ => "toplevel",
        };
        let client = crate::commands::describe_client(self.engine, self.session, &Reply::default(), 0);
        let (now, capacity) = (self.now(), self.engine.settings.acllog_max_len);
        self.engine.acl.log.add(Refusal { reason, context, object: object.to_vec(), user }, client, now, capacity);
        *self.engine.stats.refusals.entry(reason).or_default() += 1;
    }
}
