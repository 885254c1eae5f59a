//! A user: its passwords, and the selectors of which any one may allow a request.

use sha2::{Digest, Sha256};
use slotwise_proto::commands::Spec;
use slotwise_proto::resp::Args;
use subtle::ConstantTimeEq;

use super::selector::{Denial, Selector};
use crate::args::keyword;
use crate::error::{CommandError, Outcome};

#[derive(Clone)]
pub struct User {
    pub name: Vec<u8>,
    pub is_enabled: bool,
    pub needs_password: bool,
    /// A flag of Redis's that is only shown: payloads are always checked here.
    skips_sanitizing: bool,
    pub digests: Vec<[u8; 32]>,
    /// The root selector, then the others.
    pub selectors: Vec<Selector>,
    /// Saves looking at the selectors for each request.
    pub is_unrestricted: bool,
}

impl User {
    /// A user that can do nothing. `all_channels` is `acl-pubsub-default`.
    pub fn new(name: &[u8], all_channels: bool) -> Self {
        Self {
            name: name.to_vec(),
            is_enabled: false,
            needs_password: true,
            skips_sanitizing: false,
            digests: Vec::new(),
            selectors: vec![Selector::new(all_channels)],
            is_unrestricted: false,
        }
    }

    /// A copy with the rules applied. A selector in parentheses may span several words.
    pub fn with_rules<'a>(&self, mut words: impl Iterator<Item = &'a [u8]>, all_channels: bool) -> Outcome<Self> {
        let (mut user, mut rules) = (self.clone(), Vec::new());
        while let Some(first) = words.next() {
            let mut rule = first.to_vec();
            while rule.starts_with(b"(") && !rule.ends_with(b")") {
                let unmatched =
                    || CommandError::quoting("ERR Unmatched parenthesis in acl selector starting at '", first, "'.");
                rule.push(b' ');
                rule.extend(words.next().ok_or_else(unmatched)?);
            }
            rules.push(rule);
        }
        for rule in rules {
            user.apply(&rule, all_channels).map_err(|cause| {
                CommandError::quoting("ERR Error in ACL SETUSER modifier '", &rule, format_args!("': {cause}"))
            })?;
        }
        user.is_unrestricted = user.selectors.iter().any(Selector::allows_everything);
        Ok(user)
    }

    fn apply(&mut self, rule: &[u8], all_channels: bool) -> Result<(), &'static str> {
        match (&*keyword(rule), rule) {
            (b"", _) => {}
            (word @ (b"ON" | b"OFF"), _) => self.is_enabled = word == b"ON",
            (word @ (b"NOPASS" | b"RESETPASS"), _) => {
                (self.needs_password, self.digests) = (word == b"RESETPASS", Vec::new())
            }
            (b"SANITIZE-PAYLOAD", _) => self.skips_sanitizing = false,
            (b"SKIP-SANITIZE-PAYLOAD", _) => self.skips_sanitizing = true,
            (b"CLEARSELECTORS", _) => self.selectors.truncate(1),
            (b"RESET", _) => *self = Self::new(&self.name, all_channels),
            (_, [b'>', password @ ..]) => self.add_digest(Sha256::digest(password).into()),
            (_, [b'#', digest @ ..]) => self.add_digest(parse_digest(digest)?),
            (_, [b'<', password @ ..]) => self.remove_digest(Sha256::digest(password).into())?,
            (_, [b'!', digest @ ..]) => self.remove_digest(parse_digest(digest)?)?,
            (_, [b'(', rules @ .., b')']) => {
                let mut selector = Selector::new(all_channels);
                rules
                    .split(|&byte| byte == b' ')
                    .filter(|rule| !rule.is_empty())
                    .try_for_each(|rule| selector.apply(rule))?;
                self.selectors.push(selector);
            }
            _ => self.selectors[0].apply(rule)?,
        }
        Ok(())
    }

    fn add_digest(&mut self, digest: [u8; 32]) {
        self.needs_password = true;
        if !self.digests.contains(&digest) {
            self.digests.push(digest);
        }
    }

    fn remove_digest(&mut self, digest: [u8; 32]) -> Result<(), &'static str> {
        let at = self.digests.iter().position(|known| *known == digest);
        self.digests.remove(at.ok_or("The password you are trying to remove from the user does not exist")?);
        Ok(())
    }

    pub fn accepts(&self, password: &[u8]) -> bool {
        let digest = Sha256::digest(password);
        self.is_enabled && (!self.needs_password || self.digests.iter().any(|known| known.ct_eq(&digest[..]).into()))
    }

    /// Of the selectors' reasons for refusing, the one that got furthest.
    pub fn check(&self, spec: &Spec, words: Args<'_>) -> Result<(), Denial> {
        let furthest = self
            .selectors
            .iter()
            .try_fold(Denial::Command, |so_far, selector| Some(so_far.max(selector.check(spec, words).err()?)));
        furthest.map_or(Ok(()), Err)
    }

    pub fn flags(&self) -> Vec<&'static str> {
        let state = if self.is_enabled { "on" } else { "off" };
        let payloads = if self.skips_sanitizing { "skip-sanitize-payload" } else { "sanitize-payload" };
        [Some(state), (!self.needs_password).then_some("nopass"), Some(payloads)].into_iter().flatten().collect()
    }

    /// A line of ACL LIST, or of an ACL file.
    pub fn describe(&self) -> Vec<u8> {
        let mut words = vec![b"user".to_vec(), self.name.clone(), self.flags().join(" ").into()];
        words.extend(self.digests.iter().map(|digest| format!("#{}", hex::encode(digest)).into()));
        words.push(self.selectors[0].describe());
        words.extend(self.selectors[1..].iter().map(|selector| [b"(", &selector.describe()[..], b")"].concat()));
        words.join(&b' ')
    }
}

fn parse_digest(text: &[u8]) -> Result<[u8; 32], &'static str> {
    let mut digest = [0; 32];
    let is_valid = hex::decode_to_slice(text, &mut digest).is_ok() && !text.iter().any(u8::is_ascii_uppercase);
    is_valid
        .then_some(digest)
        .ok_or("The password hash must be exactly 64 characters and contain only lowercase hexadecimal characters")
}
