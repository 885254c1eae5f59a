//! Appends the journal to the log's current file, and has a thread put it on disk.

use std::fs::File;
use std::io::{self, IoSlice, Write};
use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::{Duration, Instant};

use mio::Waker;
use slotwise_formats::log::{History, Position, write_batch_header, write_history};
use slotwise_proto::resp::encode_request;

/// Files to flush in order, and the stamp to report when that is done.
type Flush = (Vec<Arc<File>>, Stamp);

/// An offset, within one unbroken run of the log.
#[derive(Clone, Copy)]
struct Stamp {
    run: u64,
    offset: u64,
}

pub struct Log {
    file: Option<Arc<File>>,
    /// Earlier files whose last writes may not be on disk.
    finished: Vec<Arc<File>>,
    /// Whether the manifest leads up to `file`. If not, the log is worth nothing until it has a new base.
    is_whole: bool,
    /// The history that the file last named.
    history: Option<History>,
    /// What the file has refused so far, and the offset that it leads to.
    unwritten: Vec<u8>,
    head: u64,
    written: u64,
    on_disk: Stamp,
    failure: Option<String>,
    /// The size of the base, of the whole log, and of the log before the current file.
    pub base_bytes: u64,
    pub bytes: u64,
    bytes_before_file: u64,

    flushes: Sender<Flush>,
    flushed: Receiver<io::Result<Stamp>>,
    is_flushing: bool,
    last_flush: Instant,
}

impl Log {
    /// A log that is off.
    pub fn new(waker: Arc<Waker>) -> io::Result<Self> {
        let ((flushes, requests), (results, flushed)) = (channel::<Flush>(), channel());
        std::thread::Builder::new().name("log-flush".into()).spawn(move || {
            for (files, stamp) in requests {
                _ = results.send(files.iter().try_for_each(|file| file.sync_data()).map(|()| stamp));
                _ = waker.wake();
            }
        })?;
        Ok(Self {
            file: None,
            finished: Vec::new(),
            is_whole: false,
            history: None,
            unwritten: Vec::new(),
            head: 0,
            written: 0,
            on_disk: Stamp { run: 0, offset: 0 },
            failure: None,
            base_bytes: 0,
            bytes: 0,
            bytes_before_file: 0,
            flushes,
            flushed,
            is_flushing: false,
            last_flush: Instant::now(),
        })
    }

    #[inline]
    pub fn is_open(&self) -> bool {
        self.file.is_some()
    }

    #[inline]
    pub fn is_whole(&self) -> bool {
        self.is_whole
    }

    /// The journal offset up to which the log has been written.
    #[inline]
    pub fn written(&self) -> u64 {
        self.written
    }

    /// The journal offset up to which a whole log is on disk.
    #[inline]
    pub fn on_disk(&self) -> Option<u64> {
        self.is_whole.then_some(self.on_disk.offset)
    }

    #[inline]
    pub fn failure(&self) -> Option<&str> {
        self.failure.as_deref()
    }

    /// A file that ends in half a batch must stay the last one.
    pub fn can_switch(&self) -> bool {
        self.unwritten.is_empty() || !self.is_whole
    }

    /// Goes on in `file`, from `position`.
    pub fn switch_to(&mut self, file: File, position: &Position) {
        if !self.is_whole {
            self.abandon();
        }
        self.finished.extend(self.file.replace(Arc::new(file)).filter(|_| self.written > self.on_disk.offset));
        (self.history, self.head, self.bytes_before_file) = (None, position.offset, self.bytes);
        self.note_history(&position.history);
        let mut select = Vec::new();
        encode_request(&mut select, ["SELECT", &position.db.to_string()]);
        self.append_batch(&select);
    }

    /// Notes that the manifest now holds a base of this size, and then the current file.
    pub fn note_base(&mut self, base_bytes: u64) {
        self.bytes = base_bytes + (self.bytes - self.bytes_before_file);
        (self.base_bytes, self.bytes_before_file, self.is_whole) = (base_bytes, base_bytes, true);
        if self.unwritten.is_empty() {
            self.recover();
        }
    }

    /// Stops writing. What was written is still put on disk.
    pub fn close(&mut self) {
        _ = self.flushes.send((self.finished.iter().chain(&self.file).cloned().collect(), self.on_disk));
        self.abandon();
        self.failure = None;
    }

    fn abandon(&mut self) {
        (self.file, self.is_whole, self.written) = (None, false, 0);
        self.on_disk = Stamp { run: self.on_disk.run + 1, offset: 0 };
        self.finished.clear();
        self.unwritten.clear();
    }

    /// Adds the journal up to `head` in one write. What the file refuses is kept for [`Log::retry`].
    #[inline]
    pub fn append(&mut self, history: &History, journal: &[u8], head: u64) {
        if self.is_open() {
            self.note_history(history);
            if !journal.is_empty() {
                self.head = head;
                self.append_batch(journal);
            }
        }
    }

    #[inline]
    fn note_history(&mut self, history: &History) {
        if self.history.as_ref() != Some(history) {
            write_history(&mut self.unwritten, history, self.head);
            self.history = Some(history.clone());
            self.write(&[]);
        }
    }

    fn append_batch(&mut self, commands: &[u8]) {
        write_batch_header(&mut self.unwritten, commands, self.head);
        self.write(commands);
    }

    pub fn retry(&mut self) {
        if !self.unwritten.is_empty() {
            self.write(&[]);
        }
    }

    /// Writes what is unwritten and then `tail`, without copying it unless the file refuses.
    fn write(&mut self, mut tail: &[u8]) {
        let Some(mut file) = self.file.as_deref() else { return };
        while !self.unwritten.is_empty() || !tail.is_empty() {
            match file.write_vectored(&[IoSlice::new(&self.unwritten), IoSlice::new(tail)]) {
                Ok(count) => {
                    let from_unwritten = self.unwritten.drain(..count.min(self.unwritten.len())).len();
                    tail = &tail[count - from_unwritten..];
                    self.bytes += count as u64;
                }
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => {
                    self.unwritten.extend_from_slice(tail);
                    return self.fail(&error);
                }
            }
        }
        self.written = self.head;
        if self.is_whole {
            self.recover();
        }
    }

    fn fail(&mut self, error: &io::Error) {
        if self.failure.replace(error.to_string()).is_none() {
            tracing::error!("the log cannot be written, so writes are refused until it can: {error}");
        }
    }

    #[inline]
    fn recover(&mut self) {
        if self.failure.take().is_some() {
            tracing::info!("the log can be written again");
            self.unwritten = Vec::new();
        }
    }

    /// Has what was written put on disk, unless a flush is running or began within `period`. Writes that come during
    /// a flush share the next one.
    #[inline]
    pub fn flush_within(&mut self, period: Duration) {
        let Some(file) = self.file.as_ref().filter(|_| !self.is_flushing && self.written > self.on_disk.offset) else {
            return;
        };
        if period.is_zero() || !self.finished.is_empty() || self.last_flush.elapsed() >= period {
            let files = self.finished.drain(..).chain([Arc::clone(file)]).collect();
            _ = self.flushes.send((files, Stamp { offset: self.written, ..self.on_disk }));
            (self.is_flushing, self.last_flush) = (true, Instant::now());
        }
    }

    /// Takes the news from the flushing thread.
    pub fn collect(&mut self) {
        while let Ok(outcome) = self.flushed.try_recv() {
            self.is_flushing = false;
            match outcome {
                Ok(stamp) if stamp.run == self.on_disk.run => {
                    self.on_disk.offset = stamp.offset.max(self.on_disk.offset)
                }
                Ok(_) => {}
                // The kernel may have dropped what it failed to flush, and a second try would not say so.
                Err(error) if self.is_open() => {
                    self.is_whole = false;
                    self.fail(&error);
                }
                Err(error) => tracing::error!("the closed log could not be put on disk: {error}"),
            }
        }
    }

    /// Puts everything on disk before returning.
    pub fn flush_now(&mut self) -> io::Result<()> {
        self.retry();
        if let Some(failure) = &self.failure {
            return Err(io::Error::other(failure.clone()));
        }
        self.finished.iter().chain(&self.file).try_for_each(|file| file.sync_data())?;
        self.finished.clear();
        self.on_disk.offset = self.written;
        Ok(())
    }
}
