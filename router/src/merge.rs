//! Makes one reply of several.

use std::collections::BTreeSet;

use slotwise_proto::commands::Merge;
use slotwise_proto::resp::Reply;

use crate::frame;

pub fn merge<'a>(how: Merge, replies: impl Iterator<Item = &'a [u8]> + Clone, out: &mut Reply) {
    let first = replies.clone().next().unwrap_or_default();
    let is_error = |reply: &&[u8]| reply.starts_with(b"-");
    if how == Merge::AnySuccess {
        let most_telling = replies.min_by_key(|reply| (is_error(reply), reply.starts_with(b"-NOTBUSY")));
        return out.bytes.extend_from_slice(most_telling.unwrap_or(first));
    }
    if let Some(error) = replies.clone().find(is_error) {
        return out.bytes.extend_from_slice(error);
    }
    match how {
        Merge::Sum => out.integer(replies.map(frame::integer).fold(0, i64::saturating_add)),
        Merge::Max => out.integer(replies.map(frame::integer).max().unwrap_or_default()),
        Merge::Concatenate if first.starts_with(b"*") => {
            out.array(replies.clone().map(|reply| frame::body(reply).0).sum());
            replies.for_each(|reply| out.bytes.extend_from_slice(frame::body(reply).1));
        }
        Merge::Union => {
            let members: BTreeSet<_> = replies.flat_map(frame::members).collect();
            out.array(members.len());
            members.into_iter().for_each(|member| out.bytes.extend_from_slice(member));
        }
        Merge::SumEach | Merge::MinEach => {
            let combine = if how == Merge::SumEach { i64::saturating_add } else { i64::min };
            let mut others: Vec<_> = replies.skip(1).map(frame::members).collect();
            out.array(frame::body(first).0);
            for member in frame::members(first) {
                let values = others.iter_mut().filter_map(Iterator::next).map(frame::integer);
                let total = values.fold(frame::integer(member), combine);
                if member.starts_with(b":") { out.integer(total) } else { out.bytes.extend_from_slice(member) }
            }
        }
        Merge::First | Merge::AnySuccess | Merge::Concatenate => out.bytes.extend_from_slice(first),
    }
}
