//! The words of one request.

use std::fmt;
use std::ops::Range;

use super::{push_bulk, push_header};

/// Where an argument lies in its request's bytes.
#[derive(Clone, Copy, Debug)]
pub(super) struct Span {
    pub start: u32,
    pub len: u32,
}

impl Span {
    #[inline(always)]
    pub fn of(self, wire: &[u8]) -> &[u8] {
        &wire[self.range()]
    }

    #[inline(always)]
    pub fn range(self) -> Range<usize> {
        self.start as usize..self.start as usize + self.len as usize
    }
}

/// A request, borrowed from the buffer that it arrived in. Argument 0 is the command's name.
#[derive(Clone, Copy)]
pub struct Args<'a> {
    pub(super) wire: &'a [u8],
    pub(super) spans: &'a [Span],
}

impl<'a> Args<'a> {
    #[inline]
    pub fn len(self) -> usize {
        self.spans.len()
    }

    #[inline]
    pub fn is_empty(self) -> bool {
        self.spans.is_empty()
    }

    #[inline]
    pub fn get(self, index: usize) -> Option<&'a [u8]> {
        self.spans.get(index).map(|span| span.of(self.wire))
    }

    /// An argument that the command's arity guarantees.
    #[inline(always)]
    pub fn at(self, index: usize) -> &'a [u8] {
        self.spans[index].of(self.wire)
    }

    /// The arguments from `start` on; none if there are fewer.
    #[inline]
    pub fn from(self, start: usize) -> impl ExactSizeIterator<Item = &'a [u8]> + DoubleEndedIterator + Clone {
        self.spans.get(start..).unwrap_or_default().iter().map(move |span| span.of(self.wire))
    }

    /// The whole request as a well-formed RESP array, whatever form it arrived in.
    #[inline]
    pub fn wire(self) -> &'a [u8] {
        self.wire
    }

    pub fn to_owned(self) -> OwnedArgs {
        OwnedArgs { wire: self.wire.to_vec(), spans: self.spans.to_vec() }
    }
}

impl fmt::Debug for Args<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(Args::from(*self, 0).map(|arg| arg.escape_ascii().to_string())).finish()
    }
}

/// A request that outlives its read buffer, or that was made rather than received.
#[derive(Clone, Debug, Default)]
pub struct OwnedArgs {
    wire: Vec<u8>,
    spans: Vec<Span>,
}

impl OwnedArgs {
    pub fn new(words: impl IntoIterator<Item: AsRef<[u8]>, IntoIter: ExactSizeIterator>) -> Self {
        let mut args = Self::default();
        args.assign(words);
        args
    }

    /// Replaces the request, reusing its memory. The words must total less than 4 GiB.
    pub fn assign(&mut self, words: impl IntoIterator<Item: AsRef<[u8]>, IntoIter: ExactSizeIterator>) {
        let words = words.into_iter();
        self.begin(words.len());
        words.for_each(|word| self.push(word.as_ref()));
    }

    /// Starts a new request, which exactly `count` calls of [`OwnedArgs::push`] complete.
    #[inline]
    pub fn begin(&mut self, count: usize) {
        self.wire.clear();
        self.spans.clear();
        push_header(&mut self.wire, b'*', count);
    }

    #[inline]
    pub fn push(&mut self, word: &[u8]) {
        push_bulk(&mut self.wire, word);
        self.spans.push(Span { start: (self.wire.len() - word.len() - 2) as u32, len: word.len() as u32 });
    }

    #[inline]
    pub fn args(&self) -> Args<'_> {
        Args { wire: &self.wire, spans: &self.spans }
    }
}

/// Appends a request to `out` as a RESP array.
pub fn encode_request(out: &mut Vec<u8>, words: impl IntoIterator<Item: AsRef<[u8]>, IntoIter: ExactSizeIterator>) {
    let words = words.into_iter();
    push_header(out, b'*', words.len());
    words.for_each(|word| push_bulk(out, word.as_ref()));
}
