//! The thread that turns a snapshot's chunks into a file, or into bytes for replicas.

use std::io::{self, Seek, Write};
use std::sync::Arc;
use std::sync::mpsc::{Receiver, SyncSender};

use mio::Waker;
use slotwise_store::SnapshotChunk;

use crate::files::image::{self, Heading};
use crate::files::{Folder, Increment};
use crate::moves::Outbox;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// The snapshot file. `is_logged` says that a whole log holds the same.
    Save { is_logged: bool },
    /// A new base for the log. `continues` says that the present log stays good meanwhile.
    Rewrite { continues: bool },
    /// A full copy for replicas, which may need its length first.
    Copy { marked_end: bool },
    /// The slots of a move, for its target.
    Move,
}

/// From the engine thread. If the channel closes before `End`, the snapshot is cancelled.
pub enum Piece {
    Start(Box<Heading>),
    Chunk(usize, SnapshotChunk),
    End,
}

/// To the engine thread.
pub enum News {
    /// A rewrite's snapshot can start, together with this file of the log.
    Prepared(Increment),
    /// More of a copy.
    Bytes(Vec<u8>),
    /// With the size of a new base.
    Done(io::Result<u64>),
}

pub struct Writer {
    pub folder: Arc<Folder>,
    pub pieces: Receiver<Piece>,
    pub news: SyncSender<News>,
    pub waker: Arc<Waker>,
    /// For a move.
    pub outbox: Option<Outbox>,
}

fn cancelled() -> io::Error {
    io::Error::other("cancelled")
}

impl Writer {
    pub fn run(mut self, purpose: Purpose) {
        let outcome = match purpose {
            Purpose::Save { is_logged } => self.save(is_logged).map(|()| 0),
            Purpose::Rewrite { continues } => self.rewrite(continues),
            Purpose::Copy { marked_end } => self.copy(marked_end).map(|()| 0),
            Purpose::Move => {
                self.outbox.take().ok_or_else(cancelled).and_then(|it| it.write(self.chunks())).map(|()| 0)
            }
        };
        // Chunks still in the channel hold objects that writers may be waiting for.
        drop(self.pieces);
        _ = self.news.send(News::Done(outcome));
        _ = self.waker.wake();
    }

    fn save(&self, is_logged: bool) -> io::Result<()> {
        self.folder.install_dump(self.write_image(self.folder.temp_file()?)?, is_logged)
    }

    fn rewrite(&self, continues: bool) -> io::Result<u64> {
        let (base, increment) = (self.folder.temp_file()?, self.folder.add_increment(continues)?);
        let sequence = increment.sequence;
        self.tell(News::Prepared(increment))?;
        let size = self.folder.install_base(self.write_image(base)?, sequence)?;
        self.folder.remove_old_parts();
        Ok(size)
    }

    fn copy(&self, marked_end: bool) -> io::Result<()> {
        let mut replicas = ToReplicas(self);
        if marked_end {
            let mark = hex::encode(rand::random::<[u8; 20]>());
            replicas.write_all(format!("$EOF:{mark}\r\n").as_bytes())?;
            return self.write_image(replicas)?.write_all(mark.as_bytes());
        }
        let mut spool = self.write_image(tempfile::tempfile_in(&self.folder.dir)?)?;
        replicas.write_all(format!("${}\r\n", spool.stream_position()?).as_bytes())?;
        spool.rewind()?;
        io::copy(&mut io::BufReader::with_capacity(ToReplicas::MOST, spool), &mut replicas).map(drop)
    }

    fn write_image<W: Write>(&self, out: W) -> io::Result<W> {
        let Ok(Piece::Start(heading)) = self.pieces.recv() else { return Err(cancelled()) };
        image::write(out, *heading, self.chunks())
    }

    fn chunks(&self) -> impl Iterator<Item = io::Result<(usize, SnapshotChunk)>> {
        std::iter::from_fn(|| {
            // There is room in the channel now, and the last chunk has been dropped.
            _ = self.waker.wake();
            match self.pieces.recv() {
                Ok(Piece::Chunk(db, chunk)) => Some(Ok((db, chunk))),
                Ok(Piece::End) => None,
                Ok(Piece::Start(_)) | Err(_) => Some(Err(cancelled())),
            }
        })
    }

    fn tell(&self, news: News) -> io::Result<()> {
        self.news.send(news).map_err(|_| cancelled())?;
        self.waker.wake()
    }
}

struct ToReplicas<'a>(&'a Writer);

impl ToReplicas<'_> {
    const MOST: usize = 256 * 1024;
}

impl Write for ToReplicas<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let piece = &bytes[..bytes.len().min(Self::MOST)];
        self.0.tell(News::Bytes(piece.to_vec())).map(|()| piece.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
