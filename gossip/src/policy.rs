//! The users and settings that hold for a whole cluster. Copies merge name by name, and the latest change wins.

use prost::Message;
use xxhash_rust::xxh3::xxh3_64;

use crate::wire::{Policy, Rule};

const HEADER: &[u8] = b"slotwise cluster policy 1\n";

impl Rule {
    fn subject(&self) -> (bool, &[u8]) {
        (self.is_user, &self.name)
    }
}

impl Policy {
    /// Changes are refused beyond this, which leaves room in a frame of the bus for those made at the same time.
    const MOST_BYTES: usize = 1 << 20;

    /// Makes a rule that beats every known one, even if this node's clock is behind.
    pub fn decree(&mut self, is_user: bool, name: &[u8], value: Option<Vec<u8>>, unix_millis: u64) {
        let stamp = self.rules.iter().map(|rule| rule.stamp.saturating_add(1)).fold(unix_millis, u64::max);
        self.merge(Self { rules: vec![Rule { is_user, name: name.into(), value, stamp }] });
    }

    pub fn is_too_large(&self) -> bool {
        self.encoded_len() > Self::MOST_BYTES
    }

    /// Returns the rules that were news.
    pub fn merge(&mut self, other: Self) -> Vec<Rule> {
        let mut news = Vec::new();
        for rule in other.rules {
            match self.rules.binary_search_by(|known| known.subject().cmp(&rule.subject())) {
                Ok(at) if (self.rules[at].stamp, &self.rules[at].value) >= (rule.stamp, &rule.value) => continue,
                Ok(at) => self.rules[at] = rule.clone(),
                Err(at) => self.rules.insert(at, rule.clone()),
            }
            news.push(rule);
        }
        news
    }

    pub fn digest(&self) -> u64 {
        xxh3_64(&self.encode_to_vec())
    }

    /// A header that names the format's version, the protobuf, and its digest.
    pub fn to_file(&self) -> Vec<u8> {
        [HEADER, &self.encode_to_vec(), &self.digest().to_le_bytes()].concat()
    }

    pub fn from_file(bytes: &[u8]) -> Option<Self> {
        let (body, digest) = bytes.strip_prefix(HEADER)?.split_last_chunk()?;
        Self::decode(body).ok().filter(|_| xxh3_64(body) == u64::from_le_bytes(*digest))
    }
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};
    use rand_chacha::ChaCha8Rng;

    use super::*;

    #[test]
    fn copies_agree_once_they_have_met_in_any_order() {
        let mut rng = ChaCha8Rng::seed_from_u64(1);
        let mut copies = [(); 4].map(|()| Policy::default());
        for _ in 0..500 {
            let (name, value) = ([rng.random_range(0..5)], rng.random_bool(0.7).then(|| vec![rng.random()]));
            let (heard, copy) = (copies[rng.random_range(0..4)].clone(), &mut copies[rng.random_range(0..4)]);
            copy.decree(true, &name, value.clone(), rng.random_range(0..100));
            assert!(copy.rules.iter().any(|rule| rule.name == name && rule.value == value));
            if rng.random() {
                copy.merge(heard);
            }
        }
        let met = |order: [usize; 4]| {
            let mut policy = Policy::default();
            order.into_iter().for_each(|at| _ = policy.merge(copies[at].clone()));
            policy
        };
        assert_eq!(met([0, 1, 2, 3]), met([3, 1, 0, 2]));
        let file = copies[0].to_file();
        assert_eq!(Policy::from_file(&file).as_ref(), Some(&copies[0]));
        assert!((0..file.len()).all(|cut| Policy::from_file(&file[..cut]).is_none()));
    }
}
