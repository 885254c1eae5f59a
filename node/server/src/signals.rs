//! SIGTERM and SIGINT, as events of the turn loop.

use mio::{Interest, Registry, Token};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM, SIGXFSZ};
use signal_hook_mio::v1_0::Signals;

pub struct StopSignals(Signals);

impl StopSignals {
    pub fn register(registry: &Registry, token: Token) -> std::io::Result<Self> {
        // The last two are caught so that they do not end the process: a file that cannot grow is an error to handle.
        let mut signals = Signals::new([SIGTERM, SIGINT, SIGHUP, SIGXFSZ])?;
        registry.register(&mut signals, token, Interest::READABLE)?;
        Ok(Self(signals))
    }

    /// Whether a signal to stop has come since the last call.
    pub fn take(&mut self) -> bool {
        self.0.pending().filter(|signal| [SIGTERM, SIGINT].contains(signal)).count() > 0
    }
}
