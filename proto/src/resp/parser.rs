//! Parses requests where they lie in the read buffer, and resumes a cut one where it stopped.

use std::ops::Range;

use super::args::{Args, OwnedArgs, Span};
use crate::number::parse_i64;
use crate::quoting;

/// The longest inline request or length line.
const MAX_LINE: usize = 64 * 1024;
const MAX_ARGS: i64 = i32::MAX as i64;
const MAX_UNAUTHENTICATED_ARGS: i64 = 10;
const MAX_UNAUTHENTICATED_BULK: i64 = 16 * 1024;

#[derive(Clone, Copy, Debug)]
pub struct RequestLimits {
    pub max_bulk_len: u64,
    /// A client that still has to log in may send only small requests.
    pub authenticated: bool,
    /// Without this, parsing stops at a request that is not an array.
    pub inline: bool,
}

impl RequestLimits {
    pub const TRUSTED: Self = Self { max_bulk_len: u64::MAX, authenticated: true, inline: true };
}

/// Why a connection's bytes are not RESP, in Redis's words.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ProtocolError {
    #[error("too big inline request")]
    InlineTooBig,
    #[error("unbalanced quotes in request")]
    UnbalancedQuotes,
    #[error("too big mbulk count string")]
    CountLineTooBig,
    #[error("too big bulk count string")]
    LengthLineTooBig,
    #[error("invalid multibulk length")]
    InvalidCount,
    #[error("invalid bulk length")]
    InvalidLength,
    #[error("unauthenticated multibulk length")]
    UnauthenticatedCount,
    #[error("unauthenticated bulk length")]
    UnauthenticatedLength,
    #[error("expected '$', got '{}'", char::from(*.0))]
    ExpectedBulk(u8),
}

/// The requests parsed from the front of one buffer. It holds positions only, and is reused.
#[derive(Default)]
pub struct Batch {
    requests: Vec<Parsed>,
    spans: Vec<Span>,
    /// Inline and loosely framed requests, written again as proper RESP.
    rewritten: Vec<OwnedArgs>,
    consumed: usize,
}

struct Parsed {
    wire: Range<usize>,
    words: Words,
}

enum Words {
    InPlace(Range<usize>),
    Rewritten(usize),
}

impl Batch {
    #[inline]
    pub fn len(&self) -> usize {
        self.requests.len()
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.requests.is_empty()
    }

    /// Request `index`, which is never empty. `input` is the buffer that was parsed.
    #[inline(always)]
    pub fn args<'a>(&'a self, input: &'a [u8], index: usize) -> Args<'a> {
        let request = &self.requests[index];
        match &request.words {
            Words::InPlace(spans) => Args { wire: &input[request.wire.clone()], spans: &self.spans[spans.clone()] },
            Words::Rewritten(at) => self.rewritten[*at].args(),
        }
    }

    /// How many bytes of input are done with once the first `count` requests have run.
    #[inline]
    pub fn consumed_by(&self, count: usize) -> usize {
        self.requests.get(count).map_or(self.consumed, |next| next.wire.start)
    }

    /// Adds a request whose bytes have been copied to `start` of the input.
    #[inline]
    pub fn push(&mut self, args: Args<'_>, start: usize) {
        let first_span = self.spans.len();
        self.spans.extend_from_slice(args.spans);
        self.consumed = start + args.wire.len();
        self.requests.push(Parsed { wire: start..self.consumed, words: Words::InPlace(first_span..self.spans.len()) });
    }

    /// The bytes that the positions of its requests take.
    pub fn footprint(&self) -> usize {
        size_of_val(&self.requests[..]) + size_of_val(&self.spans[..])
    }

    pub fn clear(&mut self) {
        const SPANS_KEPT: usize = 64 * 1024;
        self.requests.clear();
        self.spans.clear();
        self.spans.shrink_to(SPANS_KEPT);
        self.rewritten.clear();
        self.consumed = 0;
    }

    /// Takes requests for as long as they are whole, well formed and too short to meet any limit, as nearly all are.
    #[inline(always)]
    fn skim(&mut self, input: &[u8], most: usize) {
        let mut start = self.consumed;
        while self.requests.len() < most {
            let (request, first_span) = (&input[start..], self.spans.len());
            let Some(len) = short_request(request, &mut self.spans) else {
                self.spans.truncate(first_span);
                break;
            };
            self.requests
                .push(Parsed { wire: start..start + len, words: Words::InPlace(first_span..self.spans.len()) });
            start += len;
        }
        self.consumed = start;
    }

    fn rewrite(&mut self, args: OwnedArgs) -> Words {
        self.rewritten.push(args);
        Words::Rewritten(self.rewritten.len() - 1)
    }
}

/// One connection's place within a request that has not fully arrived.
#[derive(Default)]
pub struct Parser {
    cut: Option<(Progress, Vec<Span>)>,
}

#[derive(Clone, Copy)]
struct Progress {
    /// The next length line, counted from the start of the request.
    at: usize,
    missing: usize,
    /// The word after that line, if the line has come.
    awaited: Option<Span>,
    /// Redis does not look at the bytes where CRLF belongs, but the journal must hold true RESP.
    well_framed: bool,
}

/// A request's length on the wire, and its words unless it was blank; `None` while it is incomplete.
type Step = Result<Option<(usize, Option<Words>)>, ProtocolError>;

impl Parser {
    /// Fills `batch` with up to `most` requests from the front of `input`. The requests before an error are kept.
    ///
    /// The next call must start at [`Batch::consumed_by`] the whole batch, or come after [`Parser::reset`].
    pub fn parse(
        &mut self,
        input: &[u8],
        limits: RequestLimits,
        most: usize,
        batch: &mut Batch,
    ) -> Result<(), ProtocolError> {
        batch.clear();
        while batch.requests.len() < most {
            if self.cut.is_none() && limits.authenticated {
                batch.skim(input, most);
                if batch.requests.len() == most {
                    break;
                }
            }
            let (start, rest) = (batch.consumed, &input[batch.consumed..]);
            let step = match rest.first() {
                Some(b'*') => self.array(rest, limits, batch)?,
                Some(_) if limits.inline => inline(rest, batch)?,
                _ => None,
            };
            let Some((len, words)) = step else { break };
            batch.consumed += len;
            batch.requests.extend(words.map(|words| Parsed { wire: start..start + len, words }));
        }
        Ok(())
    }

    /// Where the word that is cut lies within its request. It is empty if there is none.
    #[inline]
    pub fn awaited(&self) -> Range<usize> {
        self.cut.as_ref().and_then(|(progress, _)| progress.awaited).map_or(0..0, Span::range)
    }

    /// Forgets a cut request, so that parsing can start again from an earlier one.
    pub fn reset(&mut self) {
        self.cut = None;
    }

    #[inline(never)]
    fn array(&mut self, input: &[u8], limits: RequestLimits, batch: &mut Batch) -> Step {
        let first_span = batch.spans.len();
        let mut progress = match self.cut.take() {
            Some((progress, spans)) => {
                // A cut request is always the first of the next batch.
                batch.spans = spans;
                progress
            }
            None => {
                let Some(line) = number_line(input, ProtocolError::CountLineTooBig)? else { return Ok(None) };
                match line.value {
                    None => return Err(ProtocolError::InvalidCount),
                    Some(count) if count > MAX_ARGS => return Err(ProtocolError::InvalidCount),
                    Some(count) if count > MAX_UNAUTHENTICATED_ARGS && !limits.authenticated => {
                        return Err(ProtocolError::UnauthenticatedCount);
                    }
                    Some(..=0) => return Ok(Some((line.len, None))),
                    Some(count) => {
                        Progress { at: line.len, missing: count as usize, awaited: None, well_framed: line.well_framed }
                    }
                }
            }
        };
        while progress.missing > 0 {
            let Some(span) = bulk(input, limits, &mut progress)? else {
                let spans =
                    if first_span == 0 { std::mem::take(&mut batch.spans) } else { batch.spans.split_off(first_span) };
                self.cut = Some((progress, spans));
                return Ok(None);
            };
            batch.spans.push(span);
        }
        let words = if progress.well_framed {
            Words::InPlace(first_span..batch.spans.len())
        } else {
            batch.rewrite(OwnedArgs::new(batch.spans[first_span..].iter().map(|span| span.of(input))))
        };
        Ok(Some((progress.at, Some(words))))
    }
}

fn bulk(input: &[u8], limits: RequestLimits, progress: &mut Progress) -> Result<Option<Span>, ProtocolError> {
    let rest = &input[progress.at..];
    let Some(line) = number_line(rest, ProtocolError::LengthLineTooBig)? else { return Ok(None) };
    if rest[0] != b'$' {
        return Err(ProtocolError::ExpectedBulk(rest[0]));
    }
    let len = line.value.filter(|&len| len >= 0 && len as u64 <= limits.max_bulk_len);
    let len = len.ok_or(ProtocolError::InvalidLength)?;
    if len > MAX_UNAUTHENTICATED_BULK && !limits.authenticated {
        return Err(ProtocolError::UnauthenticatedLength);
    }
    let start = progress.at + line.len;
    let end = u32::try_from(start as u64 + len as u64).map_err(|_| ProtocolError::InvalidLength)? as usize;
    progress.awaited = Some(Span { start: start as u32, len: len as u32 });
    let Some(terminator) = input.get(end..end + 2) else { return Ok(None) };
    progress.well_framed &= line.well_framed && terminator == b"\r\n";
    progress.at = end + 2;
    progress.missing -= 1;
    Ok(progress.awaited.take())
}

struct NumberLine {
    value: Option<i64>,
    len: usize,
    well_framed: bool,
}

/// Adds the spans of a request whose count and lengths have up to three digits, and gives its length.
#[inline(always)]
fn short_request(request: &[u8], spans: &mut Vec<Span>) -> Option<usize> {
    let (count @ 1.., mut rest) = short_number(request, b'*')? else { return None };
    for _ in 0..count {
        let (len, word) = short_number(rest, b'$')?;
        rest = word.get(len..)?.strip_prefix(b"\r\n")?;
        spans.push(Span { start: (request.len() - word.len()) as u32, len: len as u32 });
    }
    Some(request.len() - rest.len())
}

/// The number after `kind`, and what follows its line. The shortest word makes such a line six bytes from the end.
#[inline(always)]
fn short_number(input: &[u8], kind: u8) -> Option<(usize, &[u8])> {
    let line: &[u8; 6] = input.first_chunk().filter(|line| line[0] == kind)?;
    let [a, b, c] = [1, 2, 3].map(|at| usize::from(line[at]).wrapping_sub(b'0'.into()));
    let ends_at = |at: usize| line[at..at + 2] == *b"\r\n";
    if a < 10 && ends_at(2) {
        Some((a, &input[4..]))
    } else if !(1..10).contains(&a) || b >= 10 {
        None
    } else if ends_at(3) {
        Some((a * 10 + b, &input[5..]))
    } else {
        (c < 10 && ends_at(4)).then(|| (a * 100 + b * 10 + c, &input[6..]))
    }
}

/// Reads a type byte, a number and the line's end.
fn number_line(input: &[u8], too_big: ProtocolError) -> Result<Option<NumberLine>, ProtocolError> {
    let Some(end) = line_end(input, b'\r', too_big)? else { return Ok(None) };
    let value = input.get(1..end).and_then(parse_i64);
    Ok(input.get(end + 1).map(|&last| NumberLine { value, len: end + 2, well_framed: last == b'\n' }))
}

fn line_end(input: &[u8], terminator: u8, too_big: ProtocolError) -> Result<Option<usize>, ProtocolError> {
    match memchr::memchr(terminator, &input[..input.len().min(MAX_LINE + 1)]) {
        None if input.len() > MAX_LINE => Err(too_big),
        found => Ok(found),
    }
}

#[cold]
fn inline(input: &[u8], batch: &mut Batch) -> Step {
    let Some(end) = line_end(input, b'\n', ProtocolError::InlineTooBig)? else { return Ok(None) };
    let words = quoting::split(&input[..end]).ok_or(ProtocolError::UnbalancedQuotes)?;
    Ok(Some((end + 1, (!words.is_empty()).then(|| batch.rewrite(OwnedArgs::new(words))))))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::resp::encode_request;

    type Requests = Vec<Vec<Vec<u8>>>;

    /// Feeds `input` in pieces of `step` bytes, as a server would.
    fn parse_all(input: &[u8], step: usize, limits: RequestLimits) -> (Requests, Result<(), ProtocolError>) {
        let (mut parser, mut batch, mut buffer, mut found) = (Parser::default(), Batch::default(), vec![], vec![]);
        for piece in input.chunks(step) {
            buffer.extend_from_slice(piece);
            let outcome = parser.parse(&buffer, limits, usize::MAX, &mut batch);
            for args in (0..batch.len()).map(|index| batch.args(&buffer, index)) {
                assert_eq!(args.wire(), OwnedArgs::new(args.from(0)).args().wire());
                found.push(args.from(0).map(<[u8]>::to_vec).collect());
            }
            if outcome.is_err() {
                return (found, outcome);
            }
            buffer.drain(..batch.consumed_by(batch.len()));
        }
        (found, Ok(()))
    }

    #[test]
    fn blank_inline_and_loose_requests() {
        let input = b"\r\n*0\r\n*-1\r\nECHO \"a b\"\n*1\r\n$4\r\nPINGxx";
        let (found, outcome) = parse_all(input, 3, RequestLimits::TRUSTED);
        assert_eq!(found, [vec![b"ECHO".to_vec(), b"a b".to_vec()], vec![b"PING".to_vec()]]);
        assert_eq!(outcome, Ok(()));
    }

    #[test]
    fn malformed_requests_are_named() {
        let limits = RequestLimits { max_bulk_len: 1 << 20, authenticated: false, inline: true };
        for (input, error) in [
            (&b"*x\r\n"[..], ProtocolError::InvalidCount),
            (b"*3000000000\r\n", ProtocolError::InvalidCount),
            (b"*11\r\n", ProtocolError::UnauthenticatedCount),
            (b"*1\r\n$-1\r\n", ProtocolError::InvalidLength),
            (b"*1\r\n$2000000\r\n", ProtocolError::InvalidLength),
            (b"*1\r\n$20000\r\n", ProtocolError::UnauthenticatedLength),
            (b"*1\r\n:1\r\n", ProtocolError::ExpectedBulk(b':')),
            (b"GET \"a\n", ProtocolError::UnbalancedQuotes),
            (&[b'a'; 70_000], ProtocolError::InlineTooBig),
            (&[b'*'; 70_000], ProtocolError::CountLineTooBig),
        ] {
            assert_eq!(parse_all(input, 1000, limits).1, Err(error));
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn requests_survive_any_cut(
            requests in prop::collection::vec(prop::collection::vec(prop::collection::vec(any::<u8>(), 0..120), 1..5), 0..6),
            step in 1..200usize,
        ) {
            let mut input = Vec::new();
            requests.iter().for_each(|words| encode_request(&mut input, words));
            prop_assert_eq!(parse_all(&input, step, RequestLimits::TRUSTED), (requests, Ok(())));
        }

        #[test]
        fn garbage_parses_alike_at_any_cut(input in r#"(\*[0-3]\r\n|\$[0-3]\r\n|\r\n|[*$\r\n"\\ a19-]){0,24}"#) {
            let parse = |step| parse_all(input.as_bytes(), step, RequestLimits::TRUSTED);
            prop_assert_eq!(parse(1), parse(1000));
        }
    }
}
