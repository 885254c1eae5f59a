//! Where the replies to a set of requests gather, in whatever order the nodes give them.

use std::cell::RefCell;
use std::future::poll_fn;
use std::task::{Poll, Waker};

use crate::buffers::{Place, Shelf, Text};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Answer<T = Place> {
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
    pub replies: Shelf,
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
    pub fn deliver(&self, index: usize, answer: Answer<Text<'_>>, limit: usize) {
        let contents = &mut *self.0.borrow_mut();
        contents.has_trouble |= !matches!(answer, Answer::Reply(frame) if frame.bytes()[0] != b'-');
        contents.answers[index] = match answer {
            Answer::Reply(frame) if contents.replies.size() + frame.bytes().len() <= limit => {
                Answer::Reply(contents.replies.put(frame))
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

    /// For a reply that was too long to keep at all.
    pub fn overflow(&self, index: usize) {
        self.0.borrow_mut().has_overflowed = true;
        self.deliver(index, Answer::Lost, 0);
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
