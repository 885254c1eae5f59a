//! A thread that drops what would take the engine too long.

use std::sync::mpsc::{Sender, channel};

pub struct Freeing(Sender<Box<dyn Send>>);

impl Freeing {
    pub fn start() -> std::io::Result<Self> {
        let (sender, garbage) = channel();
        std::thread::Builder::new().name("freeing".into()).spawn(|| garbage.into_iter().for_each(drop))?;
        Ok(Self(sender))
    }

    pub fn discard(&self, garbage: impl Send + 'static) {
        _ = self.0.send(Box::new(garbage));
    }
}
