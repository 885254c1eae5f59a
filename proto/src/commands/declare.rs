//! The macros that turn rows into [`Spec`](super::Spec)s and enum variants.

/// Declares a family: an enum with a variant for each row, and `ROWS`.
///
/// A row's fields come in this order, and those after `summary` may be left out.
///
/// | Field | Holds |
/// |---|---|
/// | `name` | Lower case; `container\|subcommand` for a subcommand. A container's rows must be neighbours. |
/// | `arity` | `Exactly(n)` or `AtLeast(n)` arguments, counting the name. |
/// | `since`, `complexity`, `summary` | Text for `COMMAND DOCS` and the docs page. N is the size of the key's value. |
/// | `syntax` | The arguments, in the notation of [`syntax`](super::syntax). |
/// | `flags` | [`Flags`](super::Flags). |
/// | `acl` | The [`Categories`](super::Categories) that the flags and the group do not imply. |
/// | `keys` | [`Positions`](super::Positions) `=>` [`KeyFlags`](super::KeyFlags), for each run of keys. |
/// | `tips` | Hints for cluster clients and proxies, as `COMMAND INFO` prints them. |
/// | `deprecated` | Since which Redis version, and what to use instead. |
macro_rules! family {
    (
        enum $family:ident in Id::$id:ident, Group::$group:ident;
        $($variant:ident {
            name: $name:literal, arity: $arity:ident($count:literal), since: $since:literal,
            complexity: $complexity:literal,
            summary: $summary:literal,
            $(syntax: $syntax:literal,)?
            $(flags: $($flag:ident)|+,)?
            $(acl: $($category:ident)|+,)?
            $(keys: [$($positions:expr => $($key_flag:ident)|+),+ $(,)?],)?
            $(tips: [$($tip:literal),+ $(,)?],)?
            $(deprecated: { since: $deprecated_since:literal, instead: $instead:literal },)?
        })+
    ) => {
        /// Names one command of this family.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum $family {
            $(#[doc = $summary] $variant,)+
        }

        pub(super) const ROWS: &[super::Spec] = &[$(super::Spec {
            id: super::Id::$id($family::$variant),
            name: $name,
            arity: super::Arity::$arity($count),
            group: super::Group::$group,
            since: $since,
            complexity: $complexity,
            summary: $summary,
            $(syntax: $syntax,)?
            $(flags: super::Flags::empty()$(.union(super::Flags::$flag))+,)?
            $(extra_categories: super::Categories::empty()$(.union(super::Categories::$category))+,)?
            $(key_specs: {
                use super::Positions::*;
                &[$(super::KeySpec {
                    positions: $positions,
                    flags: super::KeyFlags::empty()$(.union(super::KeyFlags::$key_flag))+,
                }),+]
            },)?
            $(tips: &[$($tip),+],)?
            $(deprecated: Some(super::Deprecation { since: $deprecated_since, instead: $instead }),)?
            ..super::Spec::BLANK
        }),+];
    };
}

/// Lists the families: declares `Id`, exports each family's enum, and gathers their rows.
macro_rules! families {
    ($($id:ident($module:ident::$family:ident),)+) => {
        $(pub use $module::$family;)+

        /// Names a command, by family, so that each family's handlers are reached by one exhaustive match.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum Id {
            $($id($family),)+
            /// Does nothing without a subcommand: see [`Spec::subcommand`].
            Container,
        }

        const FAMILIES: &[&[Spec]] = &[$($module::ROWS),+];
        const LEAF_COUNT: usize = 0 $(+ $module::ROWS.len())+;
    };
}
