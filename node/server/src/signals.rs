//! SIGTERM and SIGINT, as events of the turn loop.

use mio::{Interest, Registry, Token};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM, SIGXFSZ};
use signal_hook_mio::v1_0::Signals;
use slotwise_settings::{Settings, Shutdown};

pub struct StopSignals(Signals);

impl StopSignals {
    pub fn register(registry: &Registry, token: Token) -> std::io::Result<Self> {
        // The last two are caught so that they do not end the process: a file that cannot grow is an error to handle.
        let mut signals = Signals::new([SIGTERM, SIGINT, SIGHUP, SIGXFSZ])?;
        registry.register(&mut signals, token, Interest::READABLE)?;
        Ok(Self(signals))
    }

    /// How to stop, if a signal has asked for that since the last call.
    pub fn take(&mut self, settings: &Settings) -> Option<Shutdown> {
        let how = |signal| match signal {
            SIGTERM => Some(settings.shutdown_on_sigterm),
            SIGINT => Some(settings.shutdown_on_sigint),
            _ => None,
        };
        self.0.pending().filter_map(how).last()
    }
}
