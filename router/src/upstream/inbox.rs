//! Where the replies to a set of requests gather, in whatever order the nodes give them.

use std::cell::RefCell;
use std::future::poll_fn;
use std::ops::Range;
use std::task::{Poll, Waker};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Answer<T = Range<usize>> {
    Reply(T),
    /// The request never reached a node.
    Unsent,
    /// It was sent, and may have run.
    Lost,
}

#[derive(Default)]
pub struct Inbox(pub RefCell<Contents>);

#[derive(Default)]
pub struct Contents {
    pub bytes: Vec<u8>,
    pub answers: Vec<Answer>,
    pub awaited: usize,
    /// Some answer is an error or no reply.
    pub has_trouble: bool,
    /// Replies were dropped for lack of room.
    pub has_overflowed: bool,
    waker: Option<Waker>,
}

impl Inbox {
    /// No more than `limit` bytes are kept.
    #[inline]
    pub fn deliver(&self, index: usize, answer: Answer<&[u8]>, limit: usize) {
        let contents = &mut *self.0.borrow_mut();
        contents.has_trouble |= !matches!(answer, Answer::Reply(frame) if frame[0] != b'-');
        contents.answers[index] = match answer {
            Answer::Reply(frame) if contents.bytes.len() + frame.len() <= limit => {
                contents.bytes.extend_from_slice(frame);
                Answer::Reply(contents.bytes.len() - frame.len()..contents.bytes.len())
            }
            Answer::Reply(_) => {
                (contents.has_overflowed, contents.has_trouble) = (true, true);
                Answer::Lost
            }
            Answer::Unsent => Answer::Unsent,
            Answer::Lost => Answer::Lost,
        };
        contents.awaited -= 1;
        if contents.awaited == 0 {
            contents.waker.take().into_iter().for_each(Waker::wake);
        }
    }

    pub async fn complete(&self) {
        poll_fn(|cx| {
            let mut contents = self.0.borrow_mut();
            if contents.awaited == 0 {
                return Poll::Ready(());
            }
            contents.waker = Some(cx.waker().clone());
            Poll::Pending
        })
        .await
    }
}
