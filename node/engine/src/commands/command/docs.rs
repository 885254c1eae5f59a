//! The entries of COMMAND DOCS.

use slotwise_proto::commands::Positions;
use slotwise_proto::commands::Spec;
use slotwise_proto::commands::syntax::{self, Argument, Kind};
use slotwise_proto::resp::Reply;

use super::{status_set, write_fields};

pub fn write_map(specs: impl IntoIterator<Item = &'static Spec>, out: &mut Reply) {
    write_fields(out, |fields| specs.into_iter().for_each(|spec| write(spec, fields.add(spec.name))));
}

fn write(spec: &Spec, out: &mut Reply) {
    write_fields(out, |fields| {
        fields.add("summary").bulk(spec.summary);
        fields.add("since").bulk(spec.since);
        fields.add("group").bulk(spec.group.name());
        fields.add("complexity").bulk(spec.complexity);
        if let Some(deprecation) = spec.deprecated {
            status_set(["deprecated"], fields.add("doc_flags"));
            fields.add("deprecated_since").bulk(deprecation.since);
            fields.add("replaced_by").bulk(deprecation.instead);
        }
        if !spec.syntax.is_empty() {
            // The key arguments take the key specs in order, and the last spec covers any that remain.
            let last_spec = spec.key_specs.len().saturating_sub(1);
            // Patterns that name keys share the spec of unknown positions.
            let of_patterns = spec.key_specs.iter().position(|keys| keys.positions == Positions::Unknown);
            let mut of_keys = (0..).filter(|&index| Some(index) != of_patterns).map(|index| last_spec.min(index));
            let mut key_spec = |kind| match kind {
                Kind::Key => of_keys.next(),
                Kind::Pattern => of_patterns,
                _ => None,
            };
            write_arguments(&syntax::parse(spec.syntax), &mut key_spec, fields.add("arguments"));
        }
        if !spec.subcommands.is_empty() {
            write_map(spec.subcommands, fields.add("subcommands"));
        }
    });
}

fn write_arguments(arguments: &[Argument], key_spec: &mut dyn FnMut(Kind) -> Option<usize>, out: &mut Reply) {
    out.array(arguments.len());
    for argument in arguments {
        write_fields(out, |fields| {
            let name = argument.name.to_lowercase();
            fields.add("name").bulk(&name);
            fields.add("type").bulk(argument.kind.name());
            if argument.members.is_empty() {
                fields.add("display_text").bulk(&name);
            }
            if let Some(index) = key_spec(argument.kind) {
                fields.add("key_spec_index").integer(index);
            }
            if let Some(token) = argument.token {
                fields.add("token").bulk(token);
            }
            if argument.optional || argument.multiple {
                let flags = [
                    argument.optional.then_some("optional"),
                    argument.multiple.then_some("multiple"),
                    argument.multiple_token.then_some("multiple_token"),
                ];
                status_set(flags.into_iter().flatten(), fields.add("flags"));
            }
            if !argument.members.is_empty() {
                write_arguments(&argument.members, key_spec, fields.add("arguments"));
            }
        });
    }
}
