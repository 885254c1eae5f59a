//! How a node stops.

use crate::forms::Words;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Shutdown {
    /// Whether to write a snapshot first, if that was said.
    pub save: Option<bool>,
    /// Do not wait for replicas to catch up.
    pub now: bool,
    /// Stop even if the data cannot be written.
    pub force: bool,
}

impl Words for Shutdown {
    fn read(&mut self, words: &[&str], _at_start: bool) -> Result<(), String> {
        const UNKNOWN: &str = "argument(s) must be one of the following: default, save, nosave, now, force";
        *self = Self::default();
        for word in words {
            match (&*word.to_ascii_lowercase(), self.save) {
                ("default", _) => {}
                ("save", Some(false)) | ("nosave", Some(true)) => {
                    return Err("save and nosave exclude each other".into());
                }
                (word @ ("save" | "nosave"), _) => self.save = Some(word == "save"),
                ("now", _) => self.now = true,
                ("force", _) => self.force = true,
                _ => return Err(UNKNOWN.into()),
            }
        }
        if words.is_empty() { Err(UNKNOWN.into()) } else { Ok(()) }
    }

    fn words(&self) -> Vec<String> {
        let save = self.save.map(|saves| if saves { "save" } else { "nosave" });
        let default = (*self == Self::default()).then_some("default");
        [default, save, self.now.then_some("now"), self.force.then_some("force")]
            .into_iter()
            .flatten()
            .map(String::from)
            .collect()
    }
}
