//! What a row of the table holds, and the macro that turns rows into fields.

use crate::Settings;
use crate::table::TABLE;

/// When a setting may change.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Change {
    /// Through `CONFIG SET` too.
    Live,
    /// As `Live`, but `CONFIG GET` gives it only by its full name.
    LiveUnlisted,
    AtStart,
    /// Only at start, and not a parameter of Redis: `CONFIG GET` gives it only by its full name.
    Unlisted,
    /// Live only for those whom `enable-protected-configs` names, because they can then write other files.
    Protected,
    /// As `AtStart`, for what Redis protects. Other clients are given Redis's refusal.
    ProtectedAtStart,
}

impl Change {
    pub fn is_protected(self) -> bool {
        matches!(self, Self::Protected | Self::ProtectedAtStart)
    }

    /// For any client.
    pub fn is_live(self) -> bool {
        matches!(self, Self::Live | Self::LiveUnlisted)
    }
}

pub(crate) struct Setting {
    /// The current name, then any older ones.
    pub names: &'static [&'static str],
    pub change: Change,
    pub read: fn(&mut Settings, crate::forms::Input<'_>) -> Result<(), String>,
    pub show: fn(&Settings) -> Vec<u8>,
    #[cfg(test)]
    pub doc: &'static [&'static str],
}

/// Finds a setting by any of its names, in any letter case, and gives that name's own spelling.
pub(crate) fn find(name: &[u8]) -> Option<(&'static str, &'static Setting)> {
    every_name().find(|(known, _)| known.as_bytes().eq_ignore_ascii_case(name))
}

pub(crate) fn every_name() -> impl Iterator<Item = (&'static str, &'static Setting)> {
    TABLE.iter().flat_map(|setting| setting.names.iter().map(move |name| (*name, setting)))
}

/// Declares [`Settings`], its `Default` and `TABLE`. A row's doc comment is also its text on the docs page.
macro_rules! settings {
    ($(
        $(#[doc = $doc:literal])+
        $field:ident: $type:ty = $default:expr,
        $($name:literal)or+ as $form:expr, $change:ident;
    )+) => {
        /// Every setting of a node. It has no `Debug`, so that passwords cannot reach a log.
        #[derive(Clone, PartialEq, Eq)]
        pub struct Settings {
            $($(#[doc = $doc])+ pub $field: $type,)+
            /// The absolute path of the config file, if one was given.
            pub config_file: Option<std::path::PathBuf>,
            /// The folder from which relative paths in the config file were taken.
            pub started_in: std::path::PathBuf,
            /// Values that came from a secret's file, the environment or the machine. No rewrite puts them in the file.
            pub supplied: Vec<(&'static str, Vec<u8>)>,
            /// The Redis directives that were given and have no effect: see [`Settings::warning`].
            pub ignored_directives: Vec<&'static str>,
        }

        impl Default for Settings {
            fn default() -> Self {
                let (config_file, started_in, supplied, ignored_directives) = Default::default();
                Self { $($field: $default,)+ config_file, started_in, supplied, ignored_directives }
            }
        }

        pub(crate) static TABLE: &[crate::declare::Setting] = &[$(crate::declare::Setting {
            names: &[$($name),+],
            change: crate::declare::Change::$change,
            read: |settings, input| $form.read(input, &mut settings.$field),
            show: |settings| $form.show(&settings.$field),
            #[cfg(test)]
            doc: &[$($doc),+],
        }),+];
    };
}
